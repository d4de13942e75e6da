## What is to be approved

Run =
    运行以下命令（{ $why }）：
    { $script }
RunWithKeys =
    使用 { $skill } 的密钥运行以下命令（{ $why }）：
    { $script }
Write =
    向 { $command } 输入以下内容（{ $why }）：
    { $input }
Repeat = 重做一次被中断、但可能已经生效的调用：{ $tool } { $arguments }

## Why

AlwaysAsked = tools.exec.ask 设为“always”{ $source }
InputAsked = tools.exec.ask 也适用于命令的输入
NoCommands = tools.exec 不允许 { $agent } 运行命令{ $source }
NoMatch = 命令不在 tools.exec.allowlist 的允许范围内{ $source }：{ $why }
Tightened = ，这是 { $file } 收紧后的设置
OpenQuote = 引号没有闭合
Unlisted = 名单中没有 { $program }
ShellSyntax = 命令用到了 shell 的 { $sign }，而只有用 |、&&、|| 或 ; 连接的程序才能匹配
CannotConfine = 这个系统无法隔离命令
CannotHide = { $path } 位于工作区内，沙箱无法隐藏它

## How a command ended

Exited = 退出码 { $code }
Signalled = 被信号 { $signal } 终止
TimedOut = 超时
OverMemory = 内存超过 { $megabytes } MB，已被终止，见 tools.exec.limits.memoryMb
OverProcesses = 进程和线程超过 { $most } 个，已被终止，见 tools.exec.limits.processes
OverDisk = 写入超过 { $megabytes } MB，已被终止，见 tools.exec.limits.diskMb
OverFileSize = 生成的文件超过了 tools.exec.limits.diskMb 或剩余空间，已被终止
OverFreeSpace = 磁盘快满时仍在写入，已被终止
