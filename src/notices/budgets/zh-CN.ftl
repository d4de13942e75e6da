Steps = 一轮的 { $steps } 个步骤已全部用完。请把工作拆小，或调高 agents.defaults.maxSteps。
UsedUp = { $limit }的预算已用完（已用 { $spent }）。如需继续，{ $daily ->
    [true] 请等到明天
   *[false] 请再发一条消息（每条消息有各自的预算）
}，或调高 { $key }。
Calls = { $count } 次模型调用
Tokens = { $count } 个 token{" "}
Dollars = { $amount } 美元
SpentAndNext = { $spent }，下一次调用约需 { $next }
AgentsKey = { $agent } 的 { $key }
NoPrice = 已设置 { $key }，但 { $model } 的价格未知，无法按金额限制。请在 models.providers 中为该模型填写 `cost`，或改为限制 token 数。
GuestRate = 这个聊天每分钟最多可发 { $limit } 条消息（budgets.guest.messagesPerMinute）
TooManyMessages = 消息太多了：{ $why }。超出的消息不会被读取，请过一分钟再发。
