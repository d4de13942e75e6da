## Why a message is not taken

NotHandled = Not handled: { $why }.
TooLong = the message is longer than { $limit } MiB: send it as a file
RehearsalSession = { $session } is a rehearsal's session: name another
QueueFull = { $count } messages are already waiting for { $agent } in this chat: wait, or send /stop

## On the way

PassedOn = { $from } passed this to { $to }: { $why }
StillWorking = { $agent } is still working on "{ $title }" ({ $age }, { $calls } model calls)
Delayed = { $agent } is delayed: { $why }
SlowModel = the model is slow to answer.
TryingNext = { $error }. Trying { $model } next.
ChangedInstructions = { $agent } changed its instructions or skills: { $files }. Any old text is in { $kept }
WaitsForWorker = { $what } waits for a worker of { $agent }: { $why }. `clawcrew worker --agent { $agent }` starts one.
YourMessage = Your message
NoWorkerOnline = none is online

## The outcome

CouldNotAnswer = { $agent } could not answer: { $why }
FileNotSent = (A file was not sent: { $why })
Stopped = "{ $title }" was stopped: { $why }.
TaskStopped = { $id } ({ $title }) was stopped: { $why }.
AskAgain = Ask again if you still need it.
MessageLost = A message was lost here, when the store was damaged.
Unknown = there is no request { $id } in the store
AlreadyEnded = { $id } has already ended
