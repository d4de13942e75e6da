//! Chat platforms. The behaviour that they share is written once, and runs against the fake of each.

mod crew;
mod delivery;
mod directing;
mod discord;
mod feishu;
mod groups;
mod guests;
mod instructions;
mod language;
mod markdown;
mod over_time;
mod receiving;
mod several_bots;
mod shop;
mod slack;
mod telegram;
mod weixin;
mod workflows;

use crate::support::chat::{discord::Discord, feishu::Feishu, slack::Slack, telegram::Telegram, weixin::Weixin};

/// One test for each of these functions, on one platform.
macro_rules! cases {
    ($platform:ty, $($module:ident::{$($case:ident),+ $(,)?}),+ $(,)?) => {$($(
        #[test]
        fn $case() {
            super::$module::$case::<$platform>();
        }
    )+)+};
}

/// What every platform must do. With `groups`, also what one must do that has groups, threads and edits.
macro_rules! behaviour {
    ($name:ident: $platform:ident) => {
        mod $name {
            behaviour!(@direct $platform);
        }
    };
    ($name:ident: $platform:ident, groups) => {
        mod $name {
            behaviour!(@direct $platform);
            cases!(super::$platform,
                groups::{
                    three_groups_keep_apart_and_a_delegation_from_a_fourth_survives_a_kill,
                    only_a_mention_of_this_bot_is_answered_and_the_rest_is_context,
                    nothing_is_guessed_while_the_bot_does_not_know_who_it_is,
                    the_quoted_message_is_context,
                    a_result_goes_only_to_the_thread_that_asked,
                    a_dropped_spreadsheet_reaches_a_specialist_and_its_artifact_comes_back,
                    one_status_message_is_edited,
                    a_reply_to_a_deleted_message_still_arrives,
                    a_group_that_is_not_listed_costs_nothing_and_is_easy_to_bind,
                },
                directing::{
                    a_reply_to_a_question_answers_it_after_a_kill,
                    a_reply_to_the_status_message_steers_its_task,
                    a_guest_neither_answers_nor_steers_an_operators_work,
                    a_members_words_never_pass_for_an_operators,
                },
                several_bots::{
                    a_message_to_two_bots_is_answered_once_by_each,
                    an_agent_addresses_another_once_when_the_platform_forwards_bots,
                    an_agent_addresses_another_once_when_the_platform_does_not,
                    an_agent_that_may_not_address_another_is_only_overheard,
                    agents_that_always_answer_each_other_are_capped,
                    stop_ends_an_exchange_between_agents,
                    stop_also_disarms_a_reply_that_still_waits,
                    an_exchange_between_agents_has_one_budget,
                    a_bot_that_needs_no_mention_leaves_only_what_another_will_answer,
                    a_foreign_bot_is_capped_until_a_person_writes,
                },
            );
        }
    };
    (@direct $platform:ident) => {
        cases!(super::$platform,
            receiving::{
                a_message_is_acked_before_the_model_answers_and_work_is_shown,
                an_acked_message_survives_a_kill,
                a_repeat_is_handled_once_across_a_restart,
                a_stranger_costs_nothing_until_paired,
                a_picture_reaches_the_model,
                a_file_over_the_limit_is_reported_to_the_agent,
                a_broken_connection_is_made_again,
                a_reload_keeps_the_connection_and_running_work,
                a_broken_config_changes_nothing,
                a_rehearsal_is_labelled,
                credentials_stay_in_the_config,
                calls_and_sockets_go_through_the_accounts_proxy,
            },
            delivery::{
                a_long_reply_arrives_whole_and_in_order,
                limits_and_outages_delay_replies_but_keep_their_order,
                a_send_without_an_answer_is_never_silently_doubled,
                a_kill_during_a_send_goes_on_from_that_part,
                a_refused_reply_shows_in_status_and_blocks_nothing,
            },
        );
    };
}

behaviour!(on_feishu: Feishu, groups);
behaviour!(on_discord: Discord, groups);
behaviour!(on_slack: Slack, groups);
behaviour!(on_telegram: Telegram, groups);
behaviour!(on_weixin: Weixin);
