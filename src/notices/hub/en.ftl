## Files

BadName = "{ $name }" cannot be a hub file's name: use a plain name such as notes.md, with no folder
NoFile = the hub has no file { $name }: /hub ls lists its files
NoFileNear = the hub has no file { $name }: did you mean { $nearest }?
NoBoard = the hub has no board "{ $id }"
NothingToShare = the hub is empty: /save FILE PROMPT puts an answer on it
TooLarge = { $what } holds { $size } KB, and the limit is { $limit } KB: { $advice }
Shared = what you asked to share
ShortenIt = shorten it
NameFewer = name fewer files, as in /hub FILE PROMPT
AskForLess = ask for a shorter answer
Full = the hub already has { $limit } files: /hub clear moves them aside
NothingCleared = nothing has been cleared, so there is nothing to restore
Unusable = the hub's file { $name } cannot be used: { $error }

## Commands

Usage =
    /save FILE [@agent] PROMPT: ask, and put the answer on the hub
    /hub [FILE.md…] [@agent] PROMPT: ask with those files, or with all
    /hub ls | show FILE | clear | restore
    /hub pipe a → b → c PROMPT
    /hub debate @for @against @judge [rounds=N] TOPIC
    /hub review @a[:angle] @b[:angle]… [FILE.md…] PROMPT
    /hub relay @a[:role] @b[:role]… [rounds=N] PROMPT
    /hub on FILE @agent [save=FILE] PROMPT | on FILE run WORKFLOW | off FILE
NameAFile = Name a file.
SayWhatToDo = Say what the agent should do.
NameAWorkflow = Name a workflow: /hub on FILE run WORKFLOW
DebateTakesThree = A debate takes three agents: /hub debate @for @against @judge TOPIC
NameAgents = Name from 2 to { $most } agents.
BadRounds = rounds= takes a number from 1 to { $most }
