//! The one declaration of a key, from which its field, default, parser and documentation all come.

use super::format::Format;

/// A configuration key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    /// The name, as written in a site file.
    pub name: &'static str,
    /// The default, as it would be written in a site file. It may refer to an earlier key as `${name}`.
    pub default: &'static str,
    /// YARN's default, where Heddle's differs.
    pub yarn_default: Option<&'static str>,
    /// What a value looks like, such as "true or false".
    pub expected: &'static str,
    /// What the key does.
    pub description: &'static str,
}

/// Gives each declared key its value.
pub trait Source {
    /// The value of `key`. A source that finds a bad value records that and answers with the default.
    fn value<T>(&mut self, key: &'static Key, format: &Format<T>) -> T;
}

/// The source that has only defaults. It also collects the keys that it is asked for.
#[derive(Debug, Default)]
pub struct Defaults {
    /// Every key read so far, in the order of declaration.
    pub keys: Vec<&'static Key>,
}

impl Source for Defaults {
    fn value<T>(&mut self, key: &'static Key, format: &Format<T>) -> T {
        let mut text = key.default.to_owned();
        if text.contains("${") {
            for earlier in &self.keys {
                text = text.replace(&format!("${{{}}}", earlier.name), earlier.default);
            }
        }
        self.keys.push(key);
        (format.parse)(&text).unwrap_or_else(|| panic!("the default of {} is not {}", key.name, key.expected))
    }
}

/// Declares a struct of settings, with `read` and `Default`.
///
/// A field is `name: Type = FORMAT("key", "default")`, with `yarn "default"` as a third argument where YARN's differs.
/// `groups` are nested structs of settings; `derived` fields are filled in by whoever reads the configuration folder.
#[macro_export]
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $(
                $(#[doc = $description:literal])+
                $field:ident: $type:ty = $format:ident($key:literal, $default:literal $(, yarn $yarn:literal)?),
            )*
        }
        $(groups { $($(#[$group_attribute:meta])* $group:ident: $group_type:ty,)* })?
        $(derived { $($(#[$derived_attribute:meta])* $derived:ident: $derived_type:ty = $initial:expr,)* })?
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq)]
        $visibility struct $name {
            $($(#[doc = $description])+ #[doc = concat!("\n\nKey: `", $key, "`.")] pub $field: $type,)*
            $($($(#[$group_attribute])* pub $group: $group_type,)*)?
            $($($(#[$derived_attribute])* pub $derived: $derived_type,)*)?
        }

        impl $name {
            /// Asks `source` for each key, in the order of declaration.
            pub fn read(source: &mut impl $crate::settings::Source) -> Self {
                Self {
                    $($field: {
                        const KEY: $crate::settings::Key = $crate::settings::Key {
                            name: $key,
                            default: $default,
                            yarn_default: [$(Some($yarn),)? None][0],
                            expected: $format.expected,
                            description: concat!($($description),+).trim_ascii(),
                        };
                        source.value(&KEY, &$format)
                    },)*
                    $($($group: <$group_type>::read(source),)*)?
                    $($($derived: $initial,)*)?
                }
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::read(&mut $crate::settings::Defaults::default())
            }
        }
    };
}
