Problem = Schedule { $id } ({ $name }): { $problem }.
Skipped = a slot was skipped: { $why }
StillRunning = its last run, { $run }, is still { $state }
NoLongerAllowed = { $who } could no longer ask for it: { $why }
NoTeamChat = this is not a team chat
TooMany = there are { $limit } schedules already: remove one
Unknown = there is no schedule { $id }
NoNextSlot = { $why }
