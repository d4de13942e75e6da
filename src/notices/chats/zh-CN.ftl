## Pairing

PairingCode =
    我只回复经管理员批准的人。你的 ID 是 `{ $id }`，配对码是 `{ $code }`，一小时内有效。请让管理员运行：

    `clawcrew pairing approve { $channel } { $code }`
Paired = 你已获得批准，请把消息再发一次。
UnknownCode = 没有人在用配对码 { $code } 等待：配对码一小时内有效，且只能用一次，`clawcrew pairing list` 会列出有效的配对码
NotPaired = { $id } 没有在 { $channel } 上配对：请查看 `clawcrew pairing list`

## Bots

BotsWait = 机器人已在这里连续发言 { $turns } 轮，现在暂停，等有人发言后再继续。

## Delivery

PossibleRepeat = （可能重复）
MessageNotSent = 有一条消息未能发出：{ $why }
FileNotSent = 文件 { $name } 未能发出：{ $why }
TooLarge = 文件超过了 { $limit }
EmptyFile = 文件是空的
Unreadable = 无法读取：{ $error }

## Accounts

NotRunning = { $channel }/{ $account } 没有在运行：请查看 `clawcrew channels status`
