PassedOn = { $from } passed this to { $to }: { $why }
