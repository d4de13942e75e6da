## Pairing

PairingCode =
    I answer only people whom my owner has approved. Your id is `{ $id }` and your pairing code is `{ $code }`, good for an hour. Ask my owner to run:

    `clawcrew pairing approve { $channel } { $code }`
Paired = You are approved. Please send your message again.
UnknownCode = nobody waits with the code { $code }: a code is good once and for an hour, and `clawcrew pairing list` shows those that are
NotPaired = { $id } is not paired on { $channel }: see `clawcrew pairing list`

## Bots

BotsWait = Bots have taken { $turns } turns in a row here, so they wait until a person writes.

## Delivery

PossibleRepeat = (possible repeat)
MessageNotSent = A message could not be sent: { $why }
FileNotSent = The file { $name } could not be sent: { $why }
TooLarge = the file is larger than { $limit }
EmptyFile = the file is empty
Unreadable = it cannot be read: { $error }

## Accounts

NotRunning = { $channel }/{ $account } is not running: see `clawcrew channels status`
