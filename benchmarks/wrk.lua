-- Posts the lines of a file in a cycle, each thread its own shard of them.
-- Arguments: the file, the number of threads, and the start offset as a fraction of the cycle.

local thread_count = 0
local requests, index = {}, 0

function setup(thread)
  thread:set("thread_index", thread_count)
  thread_count = thread_count + 1
end

function init(args)
  local path, threads, start = args[1], tonumber(args[2]), tonumber(args[3])
  local line_number = 0
  wrk.headers["Content-Type"] = "application/json"
  for body in io.lines(path) do
    if line_number % threads == thread_index then
      requests[#requests + 1] = wrk.format("POST", nil, nil, body)
    end
    line_number = line_number + 1
  end
  index = math.floor(start * #requests)
end

function request()
  index = index % #requests + 1
  return requests[index]
end

-- The last line: requests, microseconds, errors. `status` counts statuses of 400 and above.
function done(summary)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  io.write(string.format("%d %d %d\n", summary.requests, summary.duration, errors))
end
