PassedOn = { $from } 已将此事转交给 { $to }：{ $why }
