## How tasks are going

Took = { $agent } 接下了 { $from } 交办的 { $id }：{ $title }
Line = { $id } { $agent } { $state }{ $waits }：{ $title }
WaitsFor = （在等{ $what }）
AndMore = 另有 { $count } 个
Completed = { $agent } 已完成 { $id }，用时 { $took }
EndedAs = { $agent } 的 { $id } 未能完成（{ $state }）：{ $why }
NotTriedAgain =
    { $agent } 已连续失败 { $times } 次，本次请求不再让它重试：
    { $failures }
RetryTitle = 重试 { $id }：{ $title }

## Reports

Result =
    { $id } { $agent } { $state }：
    { $report }
Verdict = 审核结论：{ $approved ->
    [true] 通过
   *[false] 不通过
}。{ $report }
Missing = 尚缺：{ $items }
Anomalies = 异常：{ $items }
Evidence = 依据：{ $items }
Stats = 统计：{ $stats }

## Why a task cannot start

IsARun = { $id } 是工作流的一次运行，请重新启动该工作流。
NotGiven = 没有交办过任务 { $id }。
OwnSession = 不能把任务发给自己的会话。
NoSession = 这个聊天中没有会话 { $key }。
GetsNoMore =
    { $agent } 已连续失败 { $times } 次，本次请求不再给它派任务：
    { $failures }
TooDeep = 任务最多只能嵌套 { $limit } 层（agents.defaults.subagents.maxSpawnDepth）。
TooManyHops = 一个请求最多只能经过 { $limit } 个智能体（budgets.request.hops）。
TooManyOpen = 同时进行的任务最多 { $limit } 个（agents.defaults.subagents.maxChildrenPerAgent）。

## Why a task cannot be cancelled or retried

Unknown = 数据库中没有任务 { $id }
Archived = { $id } 已结束并归档，请重新提出这项工作
AlreadyEnded = { $id } 已经结束：{ $state }
NothingToRetry = { $id } { $state }，无需重试
BelongsToARun = { $id } 属于工作流的一次运行，请重新启动该工作流
ResultsUnread = 它结束时还没有拿到自己交办的 { $tasks } 的结果。
ReportNeverFixed = 它的报告被退回后没有改正，也没有交出任何文件。
