//! Pictures that a model cannot see: another model describes them, and a provider's refusal is remembered.

use super::{
    Runner, Stop,
    gallery::{Gallery, Picture, WORDS},
};
use crate::{
    adapters::model::{Attempts, Image, Message, ModelError, Prompt},
    config::Model,
    domain::*,
    ledger::Command,
    prompts::page,
};

/// Tokens of a picture's message that its describer gets, and of a description that are kept.
const CONTEXT_TOKENS: u64 = 500;
const DESCRIPTION_TOKENS: u64 = 8000;

impl Runner<'_> {
    /// The pictures of the next request to `model`, once those that it cannot see have been described.
    pub(super) async fn gallery(&mut self, model: &Model, room: u64) -> Result<Gallery, Stop> {
        loop {
            let gallery = Gallery::new(&self.scope, model, room, &self.entries, self.dropped_opening.as_ref()).await;
            if gallery.undescribed.is_empty() {
                return Ok(gallery);
            }
            for (picture, prepared) in &gallery.undescribed {
                let command = match prepared.images(usize::MAX).await {
                    Ok(images) => self.describe(picture, images).await?,
                    Err(why) => self.failure(picture, &self.scope.config.pictures.describers[0], &why.to_string()),
                };
                self.write(command).await?;
            }
            self.catch_up()?;
        }
    }

    /// Asks `agents.defaults.imageModel`. Gives the command that journals its description, or its failure.
    async fn describe(&self, picture: &Picture, images: Vec<Image>) -> Result<Command, Stop> {
        let entry = self
            .dropped_opening
            .iter()
            .chain(&self.entries)
            .find(|entry| entry.seq == picture.entry);
        let context = text::split_tokens(entry.map_or("", |entry| entry.body.text()), CONTEXT_TOKENS).0;
        let message = Message::User {
            text: WORDS.fill("came with", &[("text", &context)]),
            images,
        };
        let prompt = Prompt {
            system: WORDS.part("describe").into(),
            messages: vec![message],
            ..Prompt::default()
        };
        let mut attempts = Attempts::new(&self.scope.config.pictures.describers);
        loop {
            let model = attempts.model().clone();
            let permit = self.model_permit(&model).await?;
            let outcome = self.call(&model, &prompt, prompt.estimate_tokens(), false).await?;
            drop(permit);
            let error = match outcome {
                Ok(reply) => {
                    let said = text::split_tokens(reply.text.trim(), DESCRIPTION_TOKENS).0;
                    let text = if said.is_empty() {
                        page!("pictures").part("empty description")
                    } else {
                        said
                    };
                    let note = PictureNote {
                        failed: said.is_empty(),
                        ..note(picture, &model, text)
                    };
                    return Ok(Command::NotePicture {
                        note,
                        spend: model.spend(reply.usage),
                    });
                }
                Err(error) => error,
            };
            let Some(wait) = attempts.after(&error) else {
                return Ok(self.failure(picture, &model, &self.fit_to_tell(Notice::verbatim(error)).to_string()));
            };
            self.machine.drain.run_until_cancelled(tokio::time::sleep(wait)).await;
        }
    }

    /// If the provider refused a picture, journals which ones that model does without from now on, and gives true.
    /// They stay in the history, so otherwise every later request would be refused as well.
    pub(super) async fn withdraw_pictures(
        &mut self,
        model: &Model,
        gallery: &Gallery,
        error: &ModelError,
    ) -> Result<bool, Stop> {
        let shown = gallery.shown.as_slice();
        if shown.is_empty() || !error.is_about_an_image() {
            return Ok(false);
        }
        // Providers do not say which picture they mean. It is most likely one that no request has held before.
        let suspects = match shown.iter().position(|picture| picture.is_new) {
            _ if error.counts_images() => &shown[..shown.len().div_ceil(2)],
            first_new => &shown[first_new.unwrap_or(0)..],
        };
        let commands = suspects
            .iter()
            .map(|picture| self.failure(picture, model, &error.to_string()));
        self.port.apply(commands.collect()).await?.ok_or(Stop::Over)?;
        self.catch_up().map(|()| true)
    }

    fn failure(&self, picture: &Picture, model: &Model, why: &str) -> Command {
        let why = text::one_line(&self.scope.config.redact(why), 300);
        Command::NotePicture {
            note: note(picture, model, &why),
            spend: Spend::default(),
        }
    }
}

fn note(picture: &Picture, model: &Model, text: &str) -> PictureNote {
    let (entry, sha256) = (picture.entry, picture.file.sha256.clone());
    PictureNote {
        entry,
        sha256,
        model: model.name.clone(),
        text: text.into(),
        failed: true,
    }
}
