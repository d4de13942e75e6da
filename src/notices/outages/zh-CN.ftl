NoModel = 模型暂时无法使用。
Kept = 你的消息会保留，最长 { $limit }。
Down =
    模型服务商 { $provider } { $cause }：{ $error }
    工作最多等待 { $limit }。
GoesOnByItself = 恢复后会自动继续，发送 /stop 可以结束。
AddCredit = 充值后一分钟内会自动继续。
SaveAKey = 在配置中保存有效的密钥后会立即继续。
NotBack = 模型服务商 { $provider } 在 { $limit }内没有恢复（agents.defaults.outageMinutes）
SessionWaits = 这个会话正在等{ $what }
Provider = 模型服务商 { $provider }，它{ $cause }
OnWorkers = { $provider }（在 { $agent } 的工作节点上）

## What is wrong with a provider

Unavailable = 暂时不可用
RateLimited = 正在限制调用频率
Failing = 持续出错
KeyRefused = 不接受当前密钥
NoCredit = 余额不足

## With a fallback

BothFailed = { $first }；{ $last }
