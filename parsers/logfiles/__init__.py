"""Reads saved logs, in whatever form and order, into each node's signals in time order.

`saved_logs` runs the steps:

1. `files` opens folders and `archives`, and `is_log` tells the logs in them from other files.
2. `blocks` cuts a log into blocks of lines, after `structured`, `relative_times` or `newest_first` have put
   an unusual form in order.
3. `reader` makes entries of the lines that matter, with `prefixes`, `dates`, `headers` and `wrapped_lines`.
   `unknown_lines` counts the apparent trouble among the rest. In a large file, `search_ahead` finds both.
4. `runs` groups the entries by host and log, `node_names` gives each run a node, and `proof` finds the nodes
   of which nothing was read.
5. `timeline` merges a node's runs, `storms` folds endless repeats, and `boots` splits the result into boots
   and batches.
"""
