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
