## How tasks are going

Took = { $agent } took { $id } from { $from }: { $title }
Line = { $id } { $agent } { $state }{ $waits }: { $title }
WaitsFor = {" "}for { $what }
AndMore = and { $count } more
Completed = { $agent } completed { $id } in { $took }
EndedAs = { $agent }'s { $id } ended as { $state }: { $why }
NotTriedAgain =
    { $agent } failed { $times } times in a row, so it is not tried again for this request:
    { $failures }
RetryTitle = retry { $id }: { $title }

## Reports

Result =
    { $id } { $agent } { $state }:
    { $report }
Verdict = Verdict: { $approved ->
    [true] approved
   *[false] rejected
}. { $report }
Missing = Missing: { $items }
Anomalies = Anomalies: { $items }
Evidence = Evidence: { $items }
Stats = Stats: { $stats }

## Why a task cannot start

IsARun = { $id } is a workflow's run: start it again.
NotGiven = You have given no task { $id }.
OwnSession = That is your own session.
NoSession = This chat has no session { $key }.
GetsNoMore =
    { $agent } has failed { $times } times in a row and gets no more tasks for this request:
    { $failures }
TooDeep = agents.defaults.subagents.maxSpawnDepth allows { $limit } levels of tasks.
TooManyHops = budgets.request.hops lets a request pass through { $limit } agents.
TooManyOpen = agents.defaults.subagents.maxChildrenPerAgent allows { $limit } open tasks.

## Why a task cannot be cancelled or retried

Unknown = there is no task { $id } in the store
Archived = { $id } has ended and is in the archive: ask for the work anew
AlreadyEnded = { $id } has already ended: { $state }
NothingToRetry = { $id } is { $state }, so there is nothing to retry
BelongsToARun = { $id } belongs to a workflow run: start the workflow again
ResultsUnread = It ended without the results of its own tasks { $tasks }.
ReportNeverFixed = Its report was refused and never fixed: it handed over no file.
