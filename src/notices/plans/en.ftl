NeverStarted = its plan ended before it could start
StepsDropped = { $count ->
    [one] One step of the plan was not done
   *[other] { $count } steps of the plan were not done
    } ({ $steps }), because { $blockers } did not complete. If that is done again, the plan goes on from there.
Submitted = { $id } has handed in its result
CheckFailed = The check of { $id } failed, so it goes back to { $agent } ({ $round } of { $most }): { $command }
CheckKeptFailing = its check still failed after { $rounds } tries to fix it: { $command }
CheckNotRun = its check could not run, so the result is unchecked. { $why }
Reviewing = { $reviewer } reviews { $of } as { $id }: { $title }
Rejected = { $reviewer } rejected { $id }, so it goes back to { $agent } ({ $round } of { $most }): { $why }
KeptRejected = { $reviewer } still rejected it after { $rounds } tries to fix it: { $why }
NoVerdict = its review ({ $review }) ended with no verdict from { $reviewer }: { $why }
WorksAgain = { $id } is being worked on again
WaitsForTasks = { $tasks }
NotInWorkflows = a workflow orders its own steps: leave out `after`
CannotCheck = `check` runs as { $agent }'s exec, which is not allowed. { $why }
NoCommands = tools.exec.security lets it run no commands.
CannotReview = `review` must name an agent that the caller may spawn, or be left out. { $why }
RetryOfReview = { $id } is a review of { $of }: retry that task
Checked = { $ending }; check passed: { $command }
Approved = { $ending }; approved by { $reviewer }
CheckedAndApproved = { $ending }; approved by { $reviewer }; check passed: { $command }
