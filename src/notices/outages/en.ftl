NoModel = The model is not available just now.
Kept = Your messages are kept, for up to { $limit }.
Down =
    The provider { $provider } { $cause }: { $error }
    Work waits for up to { $limit }.
GoesOnByItself = It goes on by itself, and /stop ends it.
AddCredit = Add credit, and it goes on within a minute.
SaveAKey = Save a key that works in the config, and it goes on at once.
NotBack = the provider { $provider } was not back within { $limit } (agents.defaults.outageMinutes)
SessionWaits = this session waits for { $what }
Provider = the provider { $provider }, which { $cause }
OnWorkers = { $provider } (on the workers of { $agent })

## What is wrong with a provider

Unavailable = is unavailable
RateLimited = is limiting calls
Failing = is failing
KeyRefused = refuses the key
NoCredit = has no credit left

## With a fallback

BothFailed = { $first }; { $last }
