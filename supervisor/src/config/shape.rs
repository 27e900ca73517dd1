//! Building blocks for config values. serde's untagged enums would lose an error's place.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, Range};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

/// A value, with its place if it came from a file.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct At<T> {
    pub value: T,
    pub span: Option<Range<usize>>,
}

impl<T> At<T> {
    /// Another value at the same place.
    pub fn with<U>(&self, value: U) -> At<U> {
        At { value, span: self.span.clone() }
    }
}

/// Without its place, so that a value which has only moved in its file reads the same.
impl<T: fmt::Debug> fmt::Debug for At<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl<T> From<T> for At<T> {
    fn from(value: T) -> Self {
        Self { value, span: None }
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = toml::Spanned::<T>::deserialize(deserializer)?;
        Ok(Self { span: Some(spanned.span()), value: spanned.into_inner() })
    }
}

/// A string, number or boolean as text, or else a list `L`, or else a table `T`.
#[derive(Clone, Debug)]
pub enum Loose<L = Never, T = Never> {
    Text(String),
    List(L),
    Table(T),
}

/// A string, number or boolean, as text.
pub type Text = At<Loose>;

impl Text {
    pub fn as_str(&self) -> &str {
        let Loose::Text(text) = &self.value else { unreachable!("`Never` has no values") };
        text
    }
}

impl<L, T> At<Loose<L, T>> {
    pub fn text(text: impl Into<String>) -> Self {
        Loose::Text(text.into()).into()
    }
}

impl At<Loose<Vec<Text>>> {
    /// One text counts as a list of one.
    pub fn items(&self) -> Vec<Text> {
        match &self.value {
            Loose::Text(text) => vec![self.with(Loose::Text(text.clone()))],
            Loose::List(items) => items.clone(),
            Loose::Table(never) => match *never {},
        }
    }

    pub fn add_to(list: &mut Option<Self>, item: String) {
        let mut items = list.as_ref().map(Self::items).unwrap_or_default();
        items.push(Text::text(item));
        *list = Some(Loose::List(items).into());
    }
}

/// The shape that a [`Loose`] does not accept.
#[derive(Clone, Copy, Debug)]
pub enum Never {}

impl<'de> Deserialize<'de> for Never {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(de::Error::custom("this kind of value does not fit here; a string does"))
    }
}

struct LooseVisitor<L, T>(PhantomData<(L, T)>);

impl<'de, L: Deserialize<'de>, T: Deserialize<'de>> Visitor<'de> for LooseVisitor<L, T> {
    type Value = Loose<L, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Loose::Text(text.to_owned()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self::Value, E> {
        self.visit_str(&flag.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        L::deserialize(SeqAccessDeserializer::new(list)).map(Loose::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(table)).map(Loose::Table)
    }
}

impl<'de, L: Deserialize<'de>, T: Deserialize<'de>> Deserialize<'de> for Loose<L, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LooseVisitor(PhantomData))
    }
}

macro_rules! inline_schema {
    (<$($parameter:ident),*> $type:ty, |$generator:pat_param| $schema:expr) => {
        impl<$($parameter: JsonSchema),*> JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

inline_schema!(<T> At<T>, |generator| generator.subschema_for::<T>());
inline_schema!(<> Never, |_| false.into());
inline_schema!(<L, T> Loose<L, T>, |generator| {
    let text = json_schema!({ "type": ["string", "number", "boolean"] });
    let mut shapes = vec![text, generator.subschema_for::<L>(), generator.subschema_for::<T>()];
    shapes.retain(|shape| shape.as_bool() != Some(false));
    if shapes.len() == 1 { shapes.remove(0) } else { json_schema!({ "anyOf": shapes }) }
});
