#!/bin/bash
# usage: tidy.sh BUILD FILE     runs clang-tidy, and prints its output whole and only if it fails
output=$(clang-tidy --quiet -p "$1" "$2" 2>&1) || { echo "$output" && exit 1; }
