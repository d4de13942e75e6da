Steps = it used all { $steps } steps of one turn. Split the work, or raise agents.defaults.maxSteps.
UsedUp = the budget of { $limit } is used up (spent: { $spent }). To go on, { $daily ->
    [true] wait until tomorrow
   *[false] send a new message, which has a budget of its own
}, or raise { $key }.
Calls = { $count } model calls
Tokens = { $count } tokens
Dollars = ${ $amount }
SpentAndNext = { $spent }, and the next call needs about { $next }
AgentsKey = { $agent }'s { $key }
NoPrice = { $key } is set, but the price of { $model } is unknown, so that limit cannot be kept. Give the model a `cost` under models.providers, or limit tokens instead.
GuestRate = this chat may send { $limit } { $limit ->
    [one] message
   *[other] messages
} a minute (budgets.guest.messagesPerMinute)
TooManyMessages = Too many messages: { $why }. Further ones are not read. Wait a minute, then send again.
