//! Compiling one relation of a `WHERE` clause: on a column, on a tuple of columns or on the token.

use trefoil_wide::schema::{Column, IndexTarget, Role};
use trefoil_wide::{Result, Type, require};

use crate::expr::{Compiler, Expr, Test};
use crate::functions;
use crate::syntax::ast::{Operator, Part, Place, Relation, Subject, Term};

fn compile_column(
    compiler: &mut Compiler,
    place: &Place,
    operator: Operator,
    right: &Term,
) -> Result<Test> {
    let test = compiler.test(place, operator, right)?;
    let Column { name, ty, spread, .. } = &compiler.schema.columns[test.columns.start];
    if matches!(place.part, Part::Element(_)) {
        require!(
            *spread && matches!(ty, Type::Map(..)),
            "{name}[...] needs a map that is not frozen"
        );
        require!(operator == Operator::Equal, "an entry of {name} can only be compared with =");
    }
    require!(
        !spread || test.target() != IndexTarget::Full,
        "{name} is not frozen, so it cannot be compared as a whole"
    );
    Ok(test)
}

pub(crate) fn compile_relation(
    compiler: &mut Compiler,
    Relation { left, operator, right }: &Relation,
) -> Result<Test> {
    let schema = compiler.schema;
    let names = match left {
        Subject::Place(place) => return compile_column(compiler, place, *operator, right),
        Subject::Token(names) | Subject::Columns(names) => names,
    };
    let positions: Vec<usize> =
        names.iter().map(|name| schema.position(name)).collect::<Result<_>>()?;
    let span = positions[0]..positions[0] + positions.len();
    let (is_consecutive, columns) =
        (span.clone().eq(positions), span.clone().map(Expr::Column).collect());
    require!(
        !matches!(operator, Operator::Contains | Operator::ContainsKey),
        "CONTAINS needs one collection column"
    );
    if matches!(left, Subject::Token(_)) {
        require!(
            is_consecutive && span == (0..schema.partition_key().len()),
            "token() takes the partition key's columns, in order"
        );
        require!(*operator != Operator::In, "IN does not apply to token()");
        let token = Expr::Call(functions::token_of(schema).body, columns);
        return compiler.compare(
            span,
            (token, Type::BigInt),
            "partition key token",
            *operator,
            right,
        );
    }
    let is_clustering = is_consecutive
        && schema.columns[span.clone()].iter().all(|column| column.role == Role::Clustering);
    require!(is_clustering, "a tuple relation takes consecutive clustering columns, in order");
    let ty =
        Type::Tuple(schema.columns[span.clone()].iter().map(|column| column.ty.clone()).collect());
    let first_marker = compiler.markers.len();
    let test = compiler.compare(
        span,
        (Expr::Build(ty.clone(), columns), ty),
        &format!("({})", names.join(",")),
        *operator,
        right,
    )?;
    // A marker for one column of the tuple is named after that column.
    let tuples = if let Term::List(tuples) = right {
        tuples.as_slice()
    } else {
        std::slice::from_ref(right)
    };
    let mut markers = compiler.markers[first_marker..].iter_mut();
    for items in tuples
        .iter()
        .filter_map(|tuple| if let Term::Tuple(items) = tuple { Some(items) } else { None })
    {
        require!(items.len() == names.len(), "a tuple relation needs a value for each column");
        for (item, name) in items.iter().zip(names) {
            if let Term::Marker(wanted, None) = item
                && let Some((_, marker)) = markers.find(|(number, _)| number == wanted)
            {
                marker.name.clone_from(name);
            }
        }
    }
    Ok(test)
}
