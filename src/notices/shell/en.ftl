## What is to be approved

Run =
    run this ({ $why }):
    { $script }
RunWithKeys =
    run this with the keys of { $skill } ({ $why }):
    { $script }
Write =
    write this to { $command } ({ $why }):
    { $input }
Repeat = repeat a call that was interrupted and may have taken effect: { $tool } { $arguments }

## Why

AlwaysAsked = tools.exec.ask is "always"{ $source }
InputAsked = tools.exec.ask covers its input
NoCommands = tools.exec lets { $agent } run no commands{ $source }
NoMatch = the command does not match tools.exec.allowlist{ $source }: { $why }
Tightened = , as { $file } tightens it
OpenQuote = its quotes do not close
Unlisted = { $program } is not on it
ShellSyntax = it uses the shell's { $sign }, and only programs joined by |, &&, || or ; can match
CannotConfine = this system cannot confine commands
CannotHide = the sandbox cannot hide { $path }, which is in the workspace

## How a command ended

Exited = exited with code { $code }
Signalled = was ended by signal { $signal }
TimedOut = timed out
OverMemory = was ended because it used over { $megabytes } MB of memory (tools.exec.limits.memoryMb)
OverProcesses = was ended because it had over { $most } processes and threads (tools.exec.limits.processes)
OverDisk = was ended because it wrote over { $megabytes } MB (tools.exec.limits.diskMb)
OverFileSize = was ended because it made a file too large for tools.exec.limits.diskMb or for the free space
OverFreeSpace = was ended because it kept writing to a disk that is nearly full
