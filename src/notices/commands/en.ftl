Help =
    @agent … talks to one agent directly
    /agents lists them; /agent NAME picks who answers here
    /tasks, /status and /usage show this chat's work and what it cost
    /steer [TASK] TEXT redirects a task; /answer [ID] TEXT answers a question
    /stop ends all of it, and /stop t3 one task; /new also starts a fresh conversation
    /model and /think choose the model and how hard it thinks; /compact summarises the conversation
    /run NAME starts a workflow; /save and /hub share files between agents (/hub help)
    /approve and /deny decide what waits for an operator
Unknown = There is no command /{ $name }.

## /stop and /new

NothingRunning = Nothing is running.
Stopped = Stopped { $requests } and { $tasks }.
NewConversation = A new conversation starts here.
StoppedTasks = Stopped { $tasks }.
RestUnread = No agent has read the rest: send it by itself.

## /agent and /agents

WhoAnswers = { $agent } answers here. /agent NAME picks another.
Chosen = { $agent } answers here from now on.
Agent = @{ $agent }{ $here ->
    [true] {" "}(answers here)
   *[false] {""}
}

## /tasks, /status and /usage

NoTasks = This chat has no tasks.
Status = { $agent } answers here{ $model }. Open: { $requests }, { $tasks }.
OnModel = , on { $model }
Usage = { $what }: { $calls } { $calls ->
    [one] model call
   *[other] model calls
}, { $tokens } tokens, cost { $cost }
Quoted = "{ $title }"
Today = Today, in all chats
NothingUsed = This chat has used nothing yet.
