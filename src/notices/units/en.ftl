Milliseconds = { $ms }ms
Seconds = { $s }s
Minutes = { $m }m { $s }s
Hours = { $h }h { $m }m
State = { $state }
Requests = { $count } { $count ->
    [one] request
   *[other] requests
}
Tasks = { $count } { $count ->
    [one] task
   *[other] tasks
}
UnknownCost = unknown
Detailed = { $what }: { $detail }
PartlyUnknownCost = { $known } + unknown
