Milliseconds = { $ms } 毫秒
Seconds = { $s } 秒
Minutes = { $m } 分 { $s } 秒
Hours = { $h } 小时 { $m } 分
State = { $state ->
    [queued] 排队中
    [running] 进行中
    [waiting] 等待中
    [completed] 已完成
    [needs_input] 需要补充信息
    [out_of_scope] 不在职责范围内
    [failed] 失败
    [timed_out] 已超时
    [cancelled] 已取消
   *[other] { $state }
}
Requests = { $count } 个请求
Tasks = { $count } 个任务
UnknownCost = 未知
Detailed = { $what }：{ $detail }
PartlyUnknownCost = { $known } + 未知
