Asks =
    { $agent } asks: { $text }
    
    Reply to this message, or send /answer { $id } and your answer.
NeedsApproval =
    { $agent } needs approval: { $text }
    An operator can send /approve { $id } or /deny { $id }.
RunNeedsApproval =
    The workflow run { $run } asks: { $text }
    An operator can send /approve { $id } or /deny { $id }.
RunNeedsApprover =
    The workflow run { $run } asks: { $text }
    { $who } can send /approve { $id } or /deny { $id }.
RunNeedsInput =
    The workflow run { $run } asks: { $text }
    Send /answer { $id } ANSWER or /deny { $id }. The answer must meet { $schema }
Awaited =
    { $words ->
        [true] an answer to { $id } ({ $summary })
       *[false] approval of { $id } ({ $summary })
    }
StillWaiting = { $id } has waited for a day.
Listed =
    { $words ->
        [true] { $id } waits for an answer: { $text }
       *[false] { $id } waits for approval: { $text }
    }
Answered = { $agent } has your answer to { $id }.
Decided =
    { $approved ->
        [true] Approved { $id }.
       *[false] Denied { $id }.
    }
NameOne = Several wait, so name one by its id.
NothingToApprove = Nothing in this chat waits for approval.
NothingToAnswer = No question in this chat waits for an answer.
OnlyOperators = Only an operator can decide that. commands.ownerAllowFrom names the operators.
NotDone = Not done: { $why }.
NoSuchQuestion = there is no approval or question { $id }
NotYours = { $id } is not yours to answer
AlreadyUsed =
    { $approved ->
        [true] { $id } is already used: { $by } approved it
       *[false] { $id } is already used: { $by } denied it
    }
AlreadyAnswered = { $by } has already answered { $id }
NoLongerAsked = { $id } no longer waits for an answer
NeedsWords = { $id } needs an answer in words, as in /answer { $id } TEXT
TakesNoWords = { $id } takes a yes or a no, and no response: /approve { $id } or /deny { $id }
OnlyApprover = only { $who } can approve { $id }
OtherApprover = { $id } needs the approval of someone other than { $who }, who started it
NeedsResponse = { $id } needs a response that meets { $schema }
BadResponse = { $id } cannot take that response: { $why }
