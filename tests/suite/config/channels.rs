use clawcrew::{
    adapters::channels::{slack, telegram, weixin},
    config::{Config, Secret},
};

use crate::support::config::*;

/// Each account's id, whether it is the default, and whether it is on.
fn accounts(config: &Config) -> Vec<(&str, bool, bool)> {
    config
        .accounts
        .iter()
        .map(|account| (account.id.as_str(), account.is_default, account.connection.is_ok()))
        .collect()
}

#[test]
fn accounts_are_read_as_openclaw_lays_them_out() {
    for (block, expected) in [
        ("token: 'a'", &[("default", true, true)][..]),
        ("accounts: {Main: {token: 'a'}}", &[("main", true, true)]),
        (
            "token: 'a', accounts: {main: {dmPolicy: 'open'}}",
            &[("main", true, true)],
        ),
        (
            "token: 'a', accounts: {b: {token: 'b'}}",
            &[("default", true, true), ("b", false, true)],
        ),
        (
            "defaultAccount: 'b', accounts: {a: {token: 'a'}, b: {token: 'b'}}",
            &[("a", false, true), ("b", true, true)],
        ),
        (
            "accounts: {main: {token: 'a'}, default: {dmPolicy: 'open'}}",
            &[("main", true, true), ("default", false, false)],
        ),
        (
            "accounts: {a: {token: 'same'}, b: {token: 'same'}}",
            &[("a", true, true), ("b", false, false)],
        ),
        (
            "accounts: {a: {token: '${UNSET}'}, b: {token: 'b'}}",
            &[("a", true, false), ("b", false, true)],
        ),
        (
            "accounts: [{id: 'a', token: 'a', enabled: false}]",
            &[("a", true, false)],
        ),
    ] {
        assert_eq!(
            accounts(&parse(&format!("{{channels: {{discord: {{{block}}}}}}}"))),
            expected,
            "{block}"
        );
    }
}

#[test]
fn every_platform_takes_its_own_keys() {
    let config = parse_with(
        "{messages: {groupChat: {historyLimit: 7}}, channels: {
            feishu: {appId: 'cli_1', appSecret: 's', domain: 'lark', mediaMaxMb: 0.5},
            telegram: {apiRoot: 'http://tg.test/', historyLimit: 0},
            slack: {botToken: 'b', appToken: 'a', baseUrl: 'http://slack.test'},
            'openclaw-weixin': {}}}",
        &[("TELEGRAM_BOT_TOKEN", "from-variable")],
    );
    let account = |channel| config.account(channel, "default").unwrap();
    let connection = |channel| account(channel).connection.as_ref().unwrap();
    assert_eq!(
        connection("feishu").base_url.as_deref(),
        Some("https://open.larksuite.com")
    );
    assert_eq!(connection("telegram").base_url.as_deref(), Some("http://tg.test"));
    assert_eq!(
        connection("telegram").bot(),
        Some(&telegram::platform::Bot {
            token: Secret::new("from-variable")
        })
    );
    assert_eq!(
        connection("slack").bot(),
        Some(&slack::platform::Bot {
            bot_token: Secret::new("b"),
            app_token: Secret::new("a"),
            starts_threads: false
        })
    );
    assert_eq!(
        connection("weixin").bot(),
        Some(&weixin::platform::Bot {
            token: None,
            cdn_base_url: None
        })
    );
    assert_eq!(
        (account("feishu").history_limit, account("feishu").max_media_bytes),
        (7, 512 << 10)
    );
    assert_eq!(account("telegram").history_limit, 0);
}

#[test]
fn a_change_of_policy_leaves_the_connection_the_same() {
    let [before, after, rotated] = ["token: 'a'", "token: 'a', dmPolicy: 'open'", "token: 'b'"].map(|block| {
        parse(&format!("{{channels: {{discord: {{{block}}}}}}}"))
            .accounts
            .remove(0)
    });
    assert!(before != after && before.connection == after.connection);
    assert_ne!(before.connection, rotated.connection);
}
