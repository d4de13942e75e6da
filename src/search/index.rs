//! The index's files: what they hold, and how they are read and written. Everything here blocks.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::{self, DirBuilder},
    io,
    ops::Range,
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use tantivy::{
    DocAddress, DocId, Index, IndexWriter, InvertedIndexReader, ReloadPolicy, Searcher, SegmentReader, TantivyDocument,
    indexer::IndexWriterOptions,
    merge_policy::LogMergePolicy,
    postings::TermInfo,
    schema::{FAST, Field, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions, Value},
};

use super::{
    Item, Result, SearchError,
    terms::{self, Query, Term},
};

/// In the order of [`schema`].
const TERMS: Field = Field::from_field_id(0);
const LABELS: Field = Field::from_field_id(1);
const ORDER: Field = Field::from_field_id(2);
const ITEM: Field = Field::from_field_id(3);
const ORDER_NAME: &str = "order";

/// The longer words that one term stands for, at most, in each segment.
const MAX_LONGER_WORDS: usize = 2000;
const WRITER_BYTES: usize = 32 << 20;

fn schema() -> Schema {
    let indexed = |tokenizer| {
        let indexing = TextFieldIndexing::default()
            .set_tokenizer(tokenizer)
            .set_fieldnorms(false);
        TextOptions::default().set_indexing_options(indexing.set_index_option(IndexRecordOption::Basic))
    };
    let mut schema = Schema::builder();
    schema.add_text_field("terms", indexed("whitespace"));
    schema.add_text_field("labels", indexed("raw"));
    schema.add_u64_field(ORDER_NAME, FAST);
    schema.add_bytes_field("item", STORED);
    schema.build()
}

/// What the last commit was told to remember. It is read without tantivy, whose code an idle service need not load.
pub(super) fn payload(folder: &Path) -> Option<String> {
    let meta: serde_json::Value = serde_json::from_slice(&fs::read(folder.join("meta.json")).ok()?).ok()?;
    Some(meta.get("payload")?.as_str()?.into())
}

/// Reads every file, and fails if one is not as it was written.
pub(super) fn verify(folder: &Path) -> Result<()> {
    let index = Index::open_in_dir(folder)?;
    match index.validate_checksum()?.iter().next() {
        Some(file) => Err(SearchError::Index(format!("{} is damaged", file.display()))),
        None if index.schema() != schema() => Err(SearchError::Index("meta.json is damaged".into())),
        None => Ok(()),
    }
}

/// It has threads and megabytes of its own, so it lives for one commit.
pub(super) struct Writer(IndexWriter);

impl Writer {
    /// For an empty index, in the place of whatever is there.
    pub fn create(folder: &Path) -> Result<Self> {
        match fs::remove_dir_all(folder) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => DirBuilder::new().mode(0o700).create(folder)?,
        }
        Self::of(&Index::create_in_dir(folder, schema())?)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        Self::of(&Index::open_in_dir(folder)?)
    }

    fn of(index: &Index) -> Result<Self> {
        let options = IndexWriterOptions::builder()
            .memory_budget_per_thread(WRITER_BYTES)
            .num_merge_threads(1);
        let writer = index.writer_with_options(options.build())?;
        // A search waits for the merges of its own small commit, so small segments are not merged with larger ones.
        let mut policy = LogMergePolicy::default();
        policy.set_min_layer_size(100);
        policy.set_level_log_size(2.0);
        policy.set_max_docs_before_merge(200_000);
        writer.set_merge_policy(Box::new(policy));
        Ok(Self(writer))
    }

    pub fn add(&self, item: &Item) -> Result<()> {
        let mut document = TantivyDocument::new();
        document.add_text(TERMS, terms::spaced(&item.words()));
        item.labels().iter().for_each(|label| document.add_text(LABELS, label));
        document.add_u64(ORDER, item.order());
        document.add_bytes(ITEM, &serde_json::to_vec(item).map_err(io::Error::from)?);
        self.0.add_document(document)?;
        Ok(())
    }

    pub fn replace(&self, item: &Item) -> Result<()> {
        self.0.delete_term(label_term(&item.key()));
        self.add(item)
    }

    pub fn commit(mut self, payload: &str) -> Result<()> {
        let mut commit = self.0.prepare_commit()?;
        commit.set_payload(payload);
        commit.commit()?;
        Ok(self.0.wait_merging_threads()?)
    }
}

fn label_term(label: &str) -> tantivy::Term {
    tantivy::Term::from_field_text(LABELS, label)
}

/// Which items a search looks at.
pub(super) struct Filter<'a> {
    /// They hold every term. Otherwise one is enough.
    pub all_terms: bool,
    /// They have one of these labels, if any are given.
    pub within: Option<&'a [String]>,
    /// They have none of these.
    pub except: &'a [String],
    pub orders: Range<u64>,
}

/// A better one is greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Match {
    pub score: u32,
    pub order: u64,
    address: DocAddress,
}

/// The index as of one commit. Its files are mapped for as long as this lives.
pub(super) struct Snapshot(Searcher);

impl Snapshot {
    pub fn open(folder: &Path) -> Result<Self> {
        let reader = Index::open_in_dir(folder)?
            .reader_builder()
            .reload_policy(ReloadPolicy::Manual)
            .try_into()?;
        Ok(Self(reader.searcher()))
    }

    pub fn item(&self, found: &Match) -> Result<Item> {
        let document: TantivyDocument = self.0.doc(found.address)?;
        let json = document
            .get_first(ITEM)
            .and_then(|value| value.as_bytes())
            .unwrap_or_default();
        Ok(serde_json::from_slice(json).map_err(io::Error::from)?)
    }

    /// All that have a label, oldest first.
    pub fn labelled(&self, label: &str) -> Result<Vec<Match>> {
        let mut found = Vec::new();
        for (segment, number) in self.0.segment_readers().iter().zip(0..) {
            let mut docs = Vec::new();
            each_labelled(segment, label, |doc| {
                docs.extend((!segment.is_deleted(doc)).then_some(doc))
            })?;
            if !docs.is_empty() {
                let orders = segment.fast_fields().u64(ORDER_NAME)?.first_or_default_col(0);
                let at = |doc| Match {
                    score: 0,
                    order: orders.get_val(doc),
                    address: DocAddress::new(number, doc),
                };
                found.extend(docs.into_iter().map(at));
            }
        }
        found.sort_unstable();
        Ok(found)
    }

    /// The best matches, and of equal ones the newest first.
    ///
    /// Items are scored as notes are, by which terms they hold. Adding those up in an array takes a few nanoseconds
    /// for each, so even terms that half of a million items hold are quick.
    pub fn best(&self, query: &Query, filter: &Filter, limit: usize) -> Result<Vec<Match>> {
        let segments = self.0.segment_readers();
        let indexes = segments
            .iter()
            .map(|segment| segment.inverted_index(TERMS))
            .collect::<Result<Vec<_>, _>>()?;
        // For each term: its weight, and its words in each segment.
        let mut weighted = Vec::new();
        for term in query.terms() {
            let words = indexes
                .iter()
                .map(|index| words_for(index, term))
                .collect::<io::Result<Vec<_>>>()?;
            let holders = words.iter().flatten().map(|word| u64::from(word.doc_freq)).sum();
            weighted.push((terms::weight(holders, self.0.num_docs()), words));
        }
        let least = if filter.all_terms {
            weighted.iter().map(|(weight, _)| weight).sum::<u32>().max(1)
        } else {
            1
        };
        let mut best: BinaryHeap<Reverse<Match>> = BinaryHeap::new();
        for (number, (segment, index)) in segments.iter().zip(&indexes).enumerate() {
            let size = segment.max_doc() as usize;
            // Each item's score, and the last term that added to it: one term may stand for several of its words.
            let mut scores = vec![(0_u32, 0_u8); size];
            for ((weight, words), term) in weighted.iter().zip(1..) {
                for word in &words[number] {
                    each_doc(index, word, |doc| {
                        let (score, last) = &mut scores[doc as usize];
                        *score += if std::mem::replace(last, term) == term {
                            0
                        } else {
                            *weight
                        };
                    })?;
                }
            }
            let mut wanted = vec![filter.within.is_none(); size];
            for (labels, is_wanted) in [(filter.within.unwrap_or_default(), true), (filter.except, false)] {
                for label in labels {
                    each_labelled(segment, label, |doc| wanted[doc as usize] = is_wanted)?;
                }
            }
            let orders = segment.fast_fields().u64(ORDER_NAME)?.first_or_default_col(0);
            // Later items come first, so that few of the others get into the heap.
            for doc in (0..segment.max_doc()).rev() {
                let score = scores[doc as usize].0;
                if score < least || !wanted[doc as usize] || segment.is_deleted(doc) {
                    continue;
                }
                let found = Match {
                    score,
                    order: orders.get_val(doc),
                    address: DocAddress::new(number as u32, doc),
                };
                let is_better = best.len() < limit || best.peek().is_some_and(|Reverse(worst)| found > *worst);
                if is_better && filter.orders.contains(&found.order) {
                    best.push(Reverse(found));
                    if best.len() > limit {
                        best.pop();
                    }
                }
            }
        }
        Ok(best.into_sorted_vec().into_iter().map(|Reverse(found)| found).collect())
    }
}

/// The words of a segment that a term matches.
fn words_for(index: &InvertedIndexReader, term: &Term) -> io::Result<Vec<TermInfo>> {
    let mut words = Vec::from_iter(index.terms().get(&term.text)?);
    if let Some(least) = term.goes_on_from() {
        let (from, to) = (format!("{}{least}", term.text), format!("{}{}", term.text, char::MAX));
        let mut longer = index.terms().range().ge(from).lt(to).into_stream()?;
        while words.len() <= MAX_LONGER_WORDS && longer.advance() {
            words.push(longer.value().clone());
        }
    }
    Ok(words)
}

fn each_labelled(segment: &SegmentReader, label: &str, each: impl FnMut(DocId)) -> Result<()> {
    let index = segment.inverted_index(LABELS)?;
    if let Some(word) = index.get_term_info(&label_term(label))? {
        each_doc(&index, &word, each)?;
    }
    Ok(())
}

fn each_doc(index: &InvertedIndexReader, word: &TermInfo, mut each: impl FnMut(DocId)) -> io::Result<()> {
    let mut blocks = index.read_block_postings_from_terminfo(word, IndexRecordOption::Basic)?;
    while !blocks.docs().is_empty() {
        blocks.docs().iter().for_each(|doc| each(*doc));
        blocks.advance();
    }
    Ok(())
}
