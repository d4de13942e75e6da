Asks =
    { $agent } 想问：{ $text }
    
    请回复这条消息，或发送 /answer { $id } 加上你的回答。
NeedsApproval =
    { $agent } 需要批准：{ $text }
    管理员可以发送 /approve { $id } 批准，或发送 /deny { $id } 拒绝。
RunNeedsApproval =
    工作流 { $run } 询问：{ $text }
    管理员可以发送 /approve { $id } 批准，或发送 /deny { $id } 拒绝。
RunNeedsApprover =
    工作流 { $run } 询问：{ $text }
    { $who } 可以发送 /approve { $id } 批准，或发送 /deny { $id } 拒绝。
RunNeedsInput =
    工作流 { $run } 询问：{ $text }
    请发送 /answer { $id } 加上回答，或发送 /deny { $id } 拒绝。回答必须符合 { $schema }
Awaited =
    { $words ->
        [true] 对 { $id } 的回答（{ $summary }）
       *[false] 对 { $id } 的批准（{ $summary }）
    }
StillWaiting = { $id } 已经等了一天。
Listed =
    { $words ->
        [true] { $id } 等待回答：{ $text }
       *[false] { $id } 等待批准：{ $text }
    }
Answered = 已把你对 { $id } 的回答转给 { $agent }。
Decided =
    { $approved ->
        [true] 已批准 { $id }。
       *[false] 已拒绝 { $id }。
    }
NameOne = 有好几项在等待，请写明编号。
NothingToApprove = 这个聊天里没有等待批准的事项。
NothingToAnswer = 这个聊天里没有等待回答的问题。
OnlyOperators = 只有管理员能决定这件事。管理员名单在 commands.ownerAllowFrom 中设置。
NotDone = 没有执行：{ $why }。
NoSuchQuestion = 没有编号为 { $id } 的审批或问题
NotYours = 你不能回答 { $id }
AlreadyUsed =
    { $approved ->
        [true] { $id } 已由 { $by } 批准
       *[false] { $id } 已被 { $by } 拒绝
    }
AlreadyAnswered = { $by } 已经回答过 { $id }
NoLongerAsked = { $id } 已不再等待回答
NeedsWords = { $id } 需要文字回答，请发送 /answer { $id } 加上你的回答
TakesNoWords = { $id } 只需批准或拒绝，不接受文字回答：请发送 /approve { $id } 或 /deny { $id }
OnlyApprover = 只有 { $who } 能批准 { $id }
OtherApprover = { $id } 需要由发起人 { $who } 以外的人批准
NeedsResponse = { $id } 需要符合 { $schema } 的回答
BadResponse = { $id } 不能接受这个回答：{ $why }
