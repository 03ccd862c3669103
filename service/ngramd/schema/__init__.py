"""The declarations of requests, results and limits, from which every interface derives."""
