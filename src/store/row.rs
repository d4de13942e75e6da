//! A row's value, as its writer had it or as JSON.

use std::{any::Any, borrow::Cow, collections::BTreeMap, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use sled::IVec;

use super::{Result, StoreError};

/// What a table can hold.
pub trait Row: Any + Send + Sync {
    /// Adds its JSON to `out`.
    fn encode(&self, out: &mut Vec<u8>);
}

impl<T: Serialize + Any + Send + Sync> Row for T {
    fn encode(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, self).expect("rows have string keys and no failing serializers");
    }
}

#[derive(Clone)]
pub(super) enum Value {
    /// Most rows are read again soon after they were written, and then need no decoding.
    Typed(Arc<dyn Row>),
    Json(IVec),
}

/// By key. None deletes.
pub(super) type Writes = BTreeMap<IVec, Option<Value>>;

impl Value {
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Typed(row) => Row::encode(&**row, out),
            Self::Json(json) => out.extend_from_slice(json),
        }
    }

    pub fn json(&self) -> Cow<'_, [u8]> {
        if let Self::Json(json) = self {
            return Cow::Borrowed(json);
        }
        let mut json = Vec::with_capacity(512);
        self.encode(&mut json);
        json.into()
    }

    pub fn decode<V: DeserializeOwned + Clone + Any>(&self, key: &[u8]) -> Result<V> {
        if let Self::Typed(row) = self
            && let Some(value) = (&**row as &dyn Any).downcast_ref::<V>()
        {
            return Ok(value.clone());
        }
        serde_json::from_slice(&self.json()).map_err(|source| StoreError::Unreadable { key: text(key), source })
    }
}

pub(super) fn text(key: &[u8]) -> String {
    String::from_utf8_lossy(key).into_owned()
}
