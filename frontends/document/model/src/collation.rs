//! Language-aware string comparison, by ICU.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, Strength};
use icu_collator::preferences::{CollationCaseFirst, CollationNumericOrdering};
use icu_collator::{CollatorBorrowed, CollatorPreferences};
use icu_locale_core::Locale;

use crate::{Doc, Options, Result, Value, bail, code, doc, ensure, error};

/// The languages that MongoDB collates.
const LANGUAGES: &str = "af am ar as az be bg bn bo bs ca chr cs cy da de dsb dz ee el en eo es et \
    fa fi fil fo fr ga gl gu ha haw he hi hr hsb hu hy id ig is it ja ka kk kl km kn ko kok ky lb \
    lkt ln lo lt lv mk ml mn mr ms mt my nb ne nl nn om or pa pl ps pt ro ru se si sk sl smn sq sr \
    sv sw ta te th to tr ug uk ur vi wae yi yo zh zu";

/// How strings compare: by code point, or by the rules of a language.
#[derive(Clone, Debug, Default)]
pub struct Collation(Option<Arc<Rules>>);

#[derive(Debug)]
struct Rules {
    collator: CollatorBorrowed<'static>,
    spec: Doc,
}

impl Collation {
    /// Comparison by code point.
    pub const SIMPLE: Self = Self(None);
    /// Names the library whose sort keys indexes hold. It must change when those keys do.
    pub const VERSION: &str = "icu4x-2.4";

    /// Reads a collation document such as `{locale: "en", strength: 2}`.
    pub fn parse(spec: &Doc) -> Result<Self> {
        let options = Options::new("collation", spec).allow(
            "locale strength caseLevel caseFirst numericOrdering alternate maxVariable \
             normalization backwards version",
        )?;
        let name = options.required("locale", Options::text)?;
        if name == "simple" {
            ensure!(
                spec.len() == 1,
                code::FAILED_TO_PARSE,
                "the simple collation takes no options"
            );
            return Ok(Self::SIMPLE);
        }
        let mut preferences = CollatorPreferences::from(parse_locale(&name)?);
        let mut settings = CollatorOptions::default();
        let strengths = [
            Strength::Primary,
            Strength::Secondary,
            Strength::Tertiary,
            Strength::Quaternary,
            Strength::Identical,
        ];
        let strength = options.integer("strength")?.unwrap_or(3);
        ensure!((1..=5).contains(&strength), code::BAD_VALUE, "collation strength must be 1 to 5");
        settings.strength = Some(strengths[strength as usize - 1]);
        settings.case_level =
            options.flag("caseLevel")?.map(|on| if on { CaseLevel::On } else { CaseLevel::Off });
        let alternates = [
            ("non-ignorable", AlternateHandling::NonIgnorable),
            ("shifted", AlternateHandling::Shifted),
        ];
        settings.alternate_handling = options.choice("alternate", &alternates)?;
        let variables = [("punct", MaxVariable::Punctuation), ("space", MaxVariable::Space)];
        settings.max_variable = options.choice("maxVariable", &variables)?;
        let cases = [
            ("off", CollationCaseFirst::False),
            ("upper", CollationCaseFirst::Upper),
            ("lower", CollationCaseFirst::Lower),
        ];
        preferences.case_first = options.choice("caseFirst", &cases)?;
        let numeric = options.is_set("numericOrdering")?;
        preferences.numeric_ordering = numeric.then_some(CollationNumericOrdering::True);
        // The library ties backward accent order to Canadian French.
        let backwards = name == "fr_CA";
        if options.flag("backwards")?.is_some_and(|asked| asked != backwards) {
            bail!(
                code::BAD_VALUE,
                "collation option backwards is not supported; locale fr_CA has it"
            );
        }

        let collator = CollatorBorrowed::try_new(preferences, settings)
            .map_err(|cause| error!(code::BAD_VALUE, "no collation for locale {name}: {cause}"))?;
        let resolved = collator.resolved_options();
        let spec = doc! {
            "locale": name,
            "caseLevel": resolved.case_level == CaseLevel::On,
            "caseFirst": name_of(&cases, &resolved.case_first),
            "strength": strength as i32,
            "numericOrdering": numeric,
            "alternate": name_of(&alternates, &resolved.alternate_handling),
            "maxVariable": name_of(&variables, &resolved.max_variable),
            "normalization": options.is_set("normalization")?,
            "backwards": backwards,
            "version": Self::VERSION,
        };
        Ok(Self(Some(Arc::new(Rules { collator, spec }))))
    }

    /// Whether this is comparison by code point.
    pub fn is_simple(&self) -> bool {
        self.0.is_none()
    }

    /// The collation document with every default filled in; `None` for the simple collation.
    pub fn spec(&self) -> Option<Doc> {
        self.0.as_ref().map(|rules| rules.spec.clone())
    }

    /// The order of two strings.
    pub fn compare(&self, left: &str, right: &str) -> Ordering {
        self.0.as_ref().map_or_else(|| left.cmp(right), |rules| rules.collator.compare(left, right))
    }

    pub(crate) fn sort_key<'a>(&self, text: &'a str) -> Cow<'a, [u8]> {
        let Some(rules) = &self.0 else { return text.as_bytes().into() };
        let mut key = Vec::new();
        let Ok(()) = rules.collator.write_sort_key_to(text, &mut key);
        key.into()
    }
}

impl PartialEq for Collation {
    fn eq(&self, other: &Self) -> bool {
        self.spec() == other.spec()
    }
}

fn name_of<T: PartialEq>(choices: &[(&str, T)], chosen: &T) -> Value {
    choices.iter().find(|choice| choice.1 == *chosen).map(|choice| choice.0).into()
}

/// Turns ICU's old spelling, `de@collation=phonebook`, into a language tag.
fn parse_locale(name: &str) -> Result<Locale> {
    let (base, variant) = name.split_once("@collation=").unwrap_or((name, ""));
    let variant = match variant {
        "" => String::new(),
        "phonebook" => "-u-co-phonebk".to_owned(),
        "traditional" => "-u-co-trad".to_owned(),
        "dictionary" => "-u-co-dict".to_owned(),
        other => format!("-u-co-{other}"),
    };
    let tag = base.replace("_POSIX", "-u-va-posix").replace('_', "-") + &variant;
    Locale::try_from_str(&tag)
        .ok()
        .filter(|locale| LANGUAGES.split(' ').any(|known| known == locale.id.language.as_str()))
        .ok_or_else(|| error!(code::BAD_VALUE, "collation locale '{name}' is not known"))
}
