## Somebody stopped it

CancelledBy = { $by } 取消了它
CancelledWith = { $by } 取消了 { $task }
SentCommand = { $by } 发送了 /{ $command }
ParentEnded = { $id } 已结束（{ $state }）
RequesterFinished = 交办方已结束工作
PassedOn = 请求已转交给别的智能体
AgentLeft = { $agent } 已从配置中移除

## It failed

TimedOut = 超过 { $limit }仍无结果（时限由 runTimeoutSeconds 设定）
NoProgress = 已恢复 { $times } 次，仍毫无进展
EmptyAnswer = 模型给出了空的回答
BadReport = 它的报告经过修改仍不合要求
Repeating = 模型把同样的工具调用重复了 { $times } 次，结果没有任何变化
UnofferedTool = 模型调用了工具，但这一步并未提供任何工具
OnlyThisRequest = { $error }。该模型对其他请求仍能正常回答
FilesNotTaken = 服务端没有接收它的文件
StoreDamaged = 数据库曾经损坏，最近的改动已丢失
DiskFull = 磁盘快满了（剩余 { $free } MB，需要 { $needed } MB），暂不接受新的工作：请清理空间，或调低 store.minFreeMb
Bug = clawcrew 的程序错误中断了这项操作，没有做任何改动：请查看日志
OutOfOrder = 它的工作节点发来了顺序不对的步骤
CallerGone = 调用方已断开
NoUsableModel = 没有可用的模型，请管理员检查配置（{ $problem }）

## An agent that is another program

ProgramNotStarted = 它的程序无法运行（{ $why }）
ProgramDied = 它的程序没有给出回答就退出了：{ $why }
ProgramRefused = 它的程序拒绝了 { $method }：{ $why }
ProgramBrokeProtocol = 它的程序不符合 Agent Client Protocol：{ $why }
ProgramUnfinished = 它的程序还没完成就停止了：{ $why }
NotJustOnce = 它的程序不支持“仅允许这一次”，而 clawcrew 不会给出长期授权：{ $question }。请在该程序自己的设置中允许此操作
