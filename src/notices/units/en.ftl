Milliseconds = { $ms }ms
Seconds = { $s }s
Minutes = { $m }m { $s }s
Hours = { $h }h { $m }m
State = { $state }
