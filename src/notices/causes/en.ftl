## Somebody stopped it

CancelledBy = { $by } cancelled it
CancelledWith = { $by } cancelled { $task }
SentCommand = { $by } sent /{ $command }
ParentEnded = { $id } ended: { $state }
RequesterFinished = its requester has finished
PassedOn = the request was passed on
AgentLeft = { $agent } has left the config

## It failed

TimedOut = no result within { $limit }; runTimeoutSeconds sets that limit
NoProgress = it was resumed { $times } times and never got a step further
EmptyAnswer = the model gave an empty answer
BadReport = its report stayed wrong
Repeating = the model repeated the same tool calls { $times } times with the same results
UnofferedTool = the model called a tool, though it was offered none
OnlyThisRequest = { $error }. The model does answer other requests
FilesNotTaken = the service did not take its files
StoreDamaged = the store was damaged, and its latest changes were lost
DiskFull = the disk is nearly full ({ $free } MB free, { $needed } MB needed), so new work is refused: free some space or lower store.minFreeMb
Bug = a bug in clawcrew stopped this command, and nothing was changed: see the log
OutOfOrder = its worker sent a step that is out of order
CallerGone = its caller has gone
NoUsableModel = { $problem }

## An agent that is another program

ProgramNotStarted = { $why }
ProgramDied = its program ended without an answer: { $why }
ProgramRefused = its program refused { $method }: { $why }
ProgramBrokeProtocol = its program does not keep to the Agent Client Protocol: { $why }
ProgramUnfinished = its program stopped before it had finished: { $why }
NotJustOnce = its program offers no way to permit this just once, and clawcrew gives no standing permission: { $question }. Allow it in the program's own settings
