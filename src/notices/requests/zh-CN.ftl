## Why a message is not taken

NotHandled = 未能处理：{ $why }。
TooLong = 消息超过了 { $limit } MiB，请改用文件发送
RehearsalSession = { $session } 是演练用的会话，请换一个
QueueFull = 这个聊天中已有 { $count } 条消息在等 { $agent } 处理：请稍候，或发送 /stop

## On the way

PassedOn = { $from } 已将此事转交给 { $to }：{ $why }
StillWorking = { $agent } 仍在处理“{ $title }”（已用时 { $age }，调用模型 { $calls } 次）
Delayed = { $agent } 会慢一些：{ $why }
SlowModel = 模型响应较慢。
TryingNext = { $error }。接下来尝试 { $model }。
ChangedInstructions = { $agent } 修改了自己的指令或技能：{ $files }。原有内容（如有）保存在 { $kept }
WaitsForWorker = { $what } 正在等待 { $agent } 的工作节点：{ $why }。运行 `clawcrew worker --agent { $agent }` 可以启动一个。
YourMessage = 你的消息
NoWorkerOnline = 目前没有节点在线

## The outcome

CouldNotAnswer = { $agent } 未能回答：{ $why }
FileNotSent = （有一个文件未能发送：{ $why }）
Stopped = “{ $title }”已停止：{ $why }。
TaskStopped = { $id }（{ $title }）已停止：{ $why }。
AskAgain = 如果仍然需要，请再说一次。
MessageLost = 数据库损坏时，这里丢失了一条消息。
Unknown = 数据库中没有请求 { $id }
AlreadyEnded = { $id } 已经结束
