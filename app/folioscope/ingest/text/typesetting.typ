// The document arrives as JSON strings, which Typst never reads as markup or code.
#let data = json(bytes(sys.inputs.document))
#let scripts = ("Noto Sans", "IBM Plex Sans Arabic", "Noto Sans Hebrew", "Noto Sans CJK SC")
// First in each list, since a word that mixes two Arabic fonts is neither joined nor extracted in order.
#let arabic = ((name: "IBM Plex Sans Arabic", covers: regex("[\u{600}-\u{8ff}]")),)
#set document(keywords: data.keyword)
#set page(width: data.width * 1pt, height: auto, margin: (x: data.margin * 1pt, y: 14pt), fill: luma(243))
#set page(height: data.height * 1pt, margin: data.margin * 1pt, fill: auto) if data.height != none
#set text(font: (..arabic, "Liberation Sans", "Arial", ..scripts), size: data.size * 1pt, ligatures: false, spacing: data.spacing * 100%)

#let styles = (
  bold: strong,
  italic: emph,
  struck: strike,
  superscript: super.with(typographic: false),
  subscript: sub.with(typographic: false),
  code: text.with(font: (..arabic, "DejaVu Sans Mono", ..scripts), size: 0.9em, spacing: 100%),
)

#let format-spans(spans) = [#spans.map(span => span.styles.fold([#span.text], (body, style) => styles.at(style)(body))).join()]
#let format-rows(rows, style) = rows.map(row => row.cells.map(cell => if type(cell) == str {
  table.cell(breakable: row.breakable, style(cell))
} else {
  let alignment = if cell.column_span > 1 and row.cells.len() > 1 { center } else { auto }
  table.cell(breakable: row.breakable, colspan: cell.column_span, align: alignment, style(format-spans(cell.spans)))
})).flatten()

#for part in data.blocks {
  if "rows" in part {
    let header = format-rows(part.rows.slice(0, part.header_row_count), strong)
    table(
      columns: part.widths.map(width => width * 1pt),
      inset: (x: 3pt, y: 5pt),
      stroke: 0.25pt + black,
      ..if header != () { (table.header(repeat: part.repeats_header, ..header),) },
      ..format-rows(part.rows.slice(part.header_row_count), body => body),
    )
  } else if "image" in part {
    image(part.image, width: part.width * 1pt, height: part.height * 1pt, fit: "stretch")
  } else {
    if part.new_page { pagebreak(weak: true) }
    set text(dir: if part.right_to_left { rtl } else { ltr })
    if part.heading > 0 {
      heading(level: part.heading, format-spans(part.spans))
    } else {
      block(width: 100%, inset: (left: calc.min(part.indent, 6) * 1.2em), format-spans(part.spans))
    }
  }
}
