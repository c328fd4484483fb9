//! Accumulators: one value from many, for groups, buckets, windows and arrays.

mod state;

pub(crate) use self::state::State;
use crate::expr::Expr;
use crate::input::Input;
use crate::needs::Needs;
use crate::pipeline::Row;
use crate::value::RawValue;
use crate::{
    Context, Doc, Options, Result, SortOrder, Value, bail, code, ensure, error, suggestion,
};

const NAMES: &str = "$sum $avg $min $max $first $last $push $addToSet $count $mergeObjects $stdDevPop $stdDevSamp \
    $firstN $lastN $minN $maxN $top $topN $bottom $bottomN $median $percentile $concatArrays $setUnion";

/// A parsed `{$sum: "$price"}`.
#[derive(Clone)]
pub(crate) struct Accumulator {
    input: Expr,
    initial: State,
    /// The `n` of `$firstN` and its kin, which may depend on the group's key.
    limit: Option<Expr>,
    order: Option<SortOrder>,
}

impl Accumulator {
    pub(crate) fn parse(name: &str, operand: &Value, context: &Context) -> Result<Self> {
        let expr = |spec: &Value| Expr::parse(spec, context);
        let simple = |input, initial| Self { input, initial, limit: None, order: None };
        if let Some(initial) = State::plain(name) {
            ensure!(
                operand.as_array().is_none(),
                40237,
                "The {name} accumulator is a unary operator"
            );
            return Ok(simple(expr(operand)?, initial));
        }
        if let Some(initial) = State::limited(name, 1) {
            let sorted = name.starts_with("$top") || name.starts_with("$bottom");
            let known = if sorted { "output sortBy" } else { "input" }.to_owned()
                + if name.ends_with('N') { " n" } else { "" };
            let options = Options::of(name, operand, &known)?;
            let input =
                expr(&options.required(if sorted { "output" } else { "input" }, Options::any)?)?;
            let limit = name
                .ends_with('N')
                .then(|| expr(&options.required("n", Options::any)?))
                .transpose()?;
            let order = sorted
                .then(|| {
                    SortOrder::parse(&options.required("sortBy", Options::doc)?, &context.collation)
                })
                .transpose()?;
            let accumulator = Self { input, initial, limit, order };
            if let Some(Expr::Literal(_)) = accumulator.limit {
                accumulator.start(&Value::Null, context)?;
            }
            return Ok(accumulator);
        }
        match name {
            "$count" if operand.as_doc().is_some_and(Doc::is_empty) => {
                Self::parse("$sum", &Value::Int(1), context)
            }
            "$count" => {
                bail!(code::TYPE_MISMATCH, "$count takes no arguments: write {{$count: {{}}}}")
            }
            "$median" | "$percentile" => {
                let options = Options::of(
                    name,
                    operand,
                    if name == "$median" { "input method" } else { "input method p" },
                )?;
                let constant = |spec| expr(&spec)?.evaluate(&Doc::new(), context);
                let ranks = (name == "$percentile")
                    .then(|| constant(options.required("p", Options::any)?))
                    .transpose()?;
                let initial =
                    State::percentiles(&options.required("method", Options::any)?, ranks.as_ref())?;
                Ok(simple(expr(&options.required("input", Options::any)?)?, initial))
            }
            "$accumulator" => bail!(
                code::COMMAND_NOT_SUPPORTED,
                "$accumulator is not supported: Trefoil runs no JavaScript"
            ),
            _ => bail!(
                15952,
                "unknown group operator '{name}'{}",
                suggestion(name, NAMES.split(' '))
            ),
        }
    }

    /// The expression whose values it takes.
    pub(crate) fn input(&self) -> &Expr {
        &self.input
    }

    /// Its state before any value, which tells its kind.
    pub(crate) fn initial(&self) -> &State {
        &self.initial
    }

    /// Adds the fields that it reads of each row.
    pub(crate) fn add_needs(&self, needs: &mut Needs) {
        self.input.add_needs(needs);
        match self.order.as_ref().map(SortOrder::paths) {
            Some(Some(paths)) => paths.iter().for_each(|(path, _)| needs.add(path)),
            Some(None) => *needs = Needs::whole(),
            None => {}
        }
    }

    /// The state of a new group with the given key.
    pub(crate) fn start(&self, group: &Value, context: &Context) -> Result<State> {
        let mut state = self.initial.clone();
        if let (Some(expr), State::Ends { limit: slot, .. } | State::Ranked { limit: slot, .. }) =
            (&self.limit, &mut state)
        {
            *slot = Some(limit(
                &expr.evaluate(&group.as_doc().cloned().unwrap_or_default(), context)?,
            )?);
        }
        Ok(state)
    }

    /// Whether adding rows never makes its state larger.
    pub(crate) fn has_fixed_size(&self) -> bool {
        self.initial.has_fixed_size()
    }

    /// Appends all that it needs of a row: the value, and the row's sort key if it ranks rows.
    #[inline]
    pub(crate) fn write(
        &self,
        input: Input<'_>,
        context: &Context,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        self.input.write(input, context, out)?;
        if let Some(order) = &self.order {
            Value::Binary(0, order.key(&input.to_row())?.into()).write(out);
        }
        Ok(())
    }

    /// As [`Self::add`], for what [`Self::write`] has made of the row. It takes that off the front of `written`.
    #[inline]
    pub(crate) fn add_written(
        &self,
        state: &mut State,
        written: &mut &[u8],
        context: &Context,
    ) -> Result<usize> {
        let value = RawValue::read(written);
        if self.order.is_some()
            && let Value::Binary(_, key) = RawValue::read(written).to_value()
        {
            return Ok(state.rank(key.into(), &value.to_value()));
        }
        state.add_raw(value, &context.collation)
    }

    /// Adds a row, and returns about how many bytes the state grew by.
    pub(crate) fn add(&self, state: &mut State, row: &Row, context: &Context) -> Result<usize> {
        let value = self.input.evaluate_row(row, context)?;
        match &self.order {
            Some(order) => Ok(state.rank(order.key(row)?, &value)),
            None => state.add(&value, &context.collation),
        }
    }
}

pub(crate) fn limit(value: &Value) -> Result<usize> {
    ensure!(value.is_number(), 5787902, "'n' must be a number, not {value}");
    let count =
        value.as_whole().ok_or_else(|| error!(5787903, "'n' must be whole, not {value}"))?;
    ensure!(count > 0, 5787908, "'n' must be greater than 0, not {count}");
    Ok(count as usize)
}
