#!/bin/sh
# Replace a served model without deleting or modifying the file that the servers have mapped:
#
#   deploy/swap-model.sh new.ngram /models/default.ngram
#
# On NFS, renaming over a file makes it stale for every other machine that has it open. This script
# copies the model into versions/ and makes the served path a symbolic link to the copy. Delete an
# old version once no server's ngramd_model_info metric shows its fingerprint.
set -eu

if [ $# -ne 2 ] || [ -d "$2" ]; then
    echo "Usage: $0 NEW_MODEL_FILE SERVED_MODEL_FILE" >&2
    exit 2
fi
new_path=$1 served_path=$2
directory=$(dirname -- "$served_path")
version=versions/$(basename -- "$served_path" .ngram)-$(date -u +%Y%m%dT%H%M%S)-$$

mkdir -p -- "$directory/versions"
cp -- "$new_path" "$directory/$version.ngram"
if ! ngramd info -- "$directory/$version.ngram"; then  # verifies the copy's checksum
    rm -- "$directory/$version.ngram"
    exit 1
fi
if [ -f "$served_path" ] && [ ! -L "$served_path" ]; then
    ln -- "$served_path" "$directory/$version-previous.ngram"  # keeps the mapped file alive
fi
ln -s -- "$version.ngram" "$directory/$version.link"
mv -f -- "$directory/$version.link" "$served_path"
