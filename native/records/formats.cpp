// Hands buffers to the parsers of TFRecord, CSV, JSON, tar and Parquet's footer. Long work runs without the GIL.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "records/bindings.h"
#include "records/crc32c.h"
#include "records/csv.h"
#include "records/csv_kinds.h"
#include "records/json.h"
#include "records/json_survey.h"
#include "records/parquet.h"
#include "records/tar.h"
#include "records/tfrecord.h"

namespace feedline {
namespace {

constexpr size_t kSampledRows = 8;

nb::tuple parse_examples(Bytes data, Indices starts, Indices ends, uint64_t largest, bool with_values) {
  require_spans(data.size(), starts, ends);
  tfrecord::Examples examples(text_in(data), largest);
  std::vector<std::pair<size_t, const char*>> problems;
  {
    ReleasedIfLarge released(16 * data.size());
    for (size_t row = 0; row < starts.size(); ++row) {
      if (const char* problem = examples.add(row, text_in(data, starts(row), ends(row)))) {
        problems.emplace_back(row, problem);
      }
    }
  }
  nb::list features, listed;
  for (auto& [key, feature] : examples.features) {
    if (feature.rows.empty()) continue;
    if (!with_values) feature.values = {};
    features.append(nb::make_tuple(nb::bytes(key.first.data(), key.first.size()), key.second,
                                   as_array(std::move(feature.rows)), as_array(std::move(feature.counts)),
                                   as_array(std::move(feature.values))));
  }
  for (const auto& problem : problems) listed.append(problem);
  return nb::make_tuple(features, listed);
}

// For each row its start, end, cells, filled cells and whether it has spaces before quotes; and where the rest starts.
nb::tuple csv_rows(Bytes data, uint8_t delimiter, int quotes, bool last) {
  std::vector<int64_t> rows;
  size_t at = 0;
  {
    ReleasedIfLarge released(data.size());
    while (at < data.size()) {
      const auto row = csv::first_row(text_in(data).substr(at), delimiter, quotes, last);
      if (!row) break;
      rows.insert(rows.end(), {int64_t(at), int64_t(at + row->size), row->cells, row->filled, row->spaced_quotes});
      at += row->next;
    }
  }
  return nb::make_tuple(as_array(std::move(rows)).attr("reshape")(-1, 5), at);
}

// The first row of each span as one text, less those whose cells do not fit, and the number of cells of such a row.
nb::tuple csv_join(Bytes data, Indices starts, Indices ends, uint8_t delimiter, int quotes, int64_t named,
                   int64_t width) {
  require(0 < named && named <= width, "there are no columns");
  require_spans(data.size(), starts, ends);
  std::vector<uint8_t> text;
  std::optional<int64_t> odd;
  {
    ReleasedIfLarge released(4 * data.size());
    for (size_t i = 0; i < starts.size(); ++i) {
      const std::string_view span = text_in(data, starts(i), ends(i));
      const auto row = csv::first_row(span, delimiter, quotes, true);
      if (!row || !csv::append_row(span, *row, delimiter, quotes, named, width, text)) odd = row ? row->cells : 0;
    }
    if (!text.empty()) text.push_back('\n');
  }
  return nb::make_tuple(as_array(std::move(text)), odd);
}

// For each column, how many cells of each kind the rows that `csv_join` keeps have.
nb::list csv_kinds(Bytes data, Indices starts, Indices ends, uint8_t delimiter, int quotes, int64_t named,
                   int64_t width) {
  require(0 < named && named <= width, "there are no columns");
  require_spans(data.size(), starts, ends);
  std::vector<csv::KindCounts> columns(width);
  {
    ReleasedIfLarge released(4 * data.size());
    std::vector<std::string_view> cells;
    for (size_t i = 0; i < starts.size(); ++i, cells.clear()) {
      const auto row = csv::first_row(text_in(data, starts(i), ends(i)), delimiter, quotes, true, &cells);
      if (!row || !row->fits(named, width)) continue;
      cells.resize(width);
      for (int64_t at = 0; at < width; ++at) csv::count_kind(cells[at], quotes != csv::kPlainText, columns[at]);
    }
  }
  nb::list found;
  for (const auto& counts : columns) {
    nb::dict named_counts;
    for (int kind = 0; kind < csv::kKinds; ++kind) named_counts[csv::kKindNames[kind]] = counts[kind];
    found.append(named_counts);
  }
  return found;
}

// For each field: how many of its values have each Python type, which types its lists' items have, and whether an
// integer is long. None if a line is declined.
nb::object json_survey(Bytes data, Indices starts, Indices ends) {
  require_spans(data.size(), starts, ends);
  json::Survey survey;
  size_t row = 0;
  {
    ReleasedIfLarge released(4 * data.size());
    while (row < starts.size() && survey.add(text_in(data, starts(row), ends(row)))) ++row;
  }
  if (row < starts.size()) return nb::none();
  nb::dict fields;
  for (const auto& field : survey.fields) {
    nb::dict found;
    for (int type = 0; type < json::Survey::kTypes; ++type) {
      if (type != json::Survey::kNone) found[json::Survey::kNames[type]] = field.values[type];
      if (field.items[type]) found[nb::str("item {}").format(json::Survey::kNames[type])] = 1;
    }
    found["long"] = int{field.has_long};
    fields[nb::str(field.name.data(), field.name.size())] = found;
  }
  return fields;
}

// The values and the lengths of each field, or None if a line is declined.
nb::object json_columns(Bytes data, Indices starts, Indices ends, const std::vector<std::pair<nb::bytes, int>>& fields,
                        bool other_keys_allowed) {
  require_spans(data.size(), starts, ends);
  require(!fields.empty(), "there are no fields");
  std::vector<json::Column> columns;
  for (const auto& [name, kind] : fields) {
    require(kind >= json::kText && kind <= json::kFloats, "there is no such kind");
    columns.push_back({{name.c_str(), name.size()}, static_cast<json::Kind>(kind)});
  }
  size_t row = 0;
  {
    ReleasedIfLarge released(4 * data.size());
    while (row < starts.size() &&
           json::add_object(text_in(data, starts(row), ends(row)), columns, other_keys_allowed)) {
      // The first rows tell about how much room each column needs, which saves copying as it grows.
      if (++row != kSampledRows) continue;
      const double scale = 1.25 * data.size() / std::max<int64_t>(ends(row - 1) - starts(0), 1);
      for (auto& one : columns) one.values.reserve(std::min<double>(scale * one.values.size(), 4 * data.size()));
    }
  }
  if (row < starts.size()) return nb::none();
  nb::list found;
  for (auto& one : columns)
    found.append(nb::make_tuple(as_array(std::move(one.values)), as_array(std::move(one.lengths))));
  return found;
}

nb::list tar_members(Bytes data, int64_t largest) {
  nb::list found;
  for (const auto& one : tar::members(text_in(data), largest)) {
    const nb::object name = one.name ? nb::object(nb::bytes(one.name->data(), one.name->size())) : nb::none();
    found.append(nb::make_tuple(one.start, name, one.kind, one.begin, one.size, one.end));
  }
  return found;
}

}  // namespace

void bind_record_formats(nb::module_& module) {
  module.def("tar_members", tar_members);
  module.def("csv_kinds", csv_kinds);
  module.def("json_survey", json_survey);
  module.def("crc32c", [](Bytes data, bool portable) { return (portable ? portable_crc32c : crc32c)(text_in(data)); });
  module.def("starts_as_tfrecord", [](Bytes data) { return tfrecord::length_in(text_in(data)).has_value(); });
  module.def("tfrecord_starts", [](Bytes data, bool last, uint64_t largest) {
    std::vector<int64_t> starts;
    const size_t used = tfrecord::find_starts(text_in(data), last, largest, starts);
    return nb::make_tuple(as_array(std::move(starts)), used);
  });
  module.def("parse_examples", parse_examples);
  module.def("json_columns", json_columns);
  module.def("json_value_size", [](Bytes data) { return json::value_end(text_in(data), 0, '}'); });
  module.def("json_items", [](Bytes data) {
    json::Items items;
    {
      ReleasedIfLarge released(data.size());
      items = json::find_items(text_in(data));
    }
    return nb::make_tuple(as_array(std::move(items.starts)), items.used, items.closed);
  });
  module.def("csv_rows", csv_rows);
  module.def("csv_join", csv_join);
  module.def("parquet_chunks", [](Bytes footer) { return as_array(parquet::chunks(text_in(footer))); });
  module.def("parquet_bounds", [](Bytes footer, size_t column) {
    nb::list pairs;
    for (const auto [low, high] : parquet::bounds(text_in(footer), column))
      pairs.append(nb::make_tuple(nb::bytes(low.data(), low.size()), nb::bytes(high.data(), high.size())));
    return pairs;
  });
  module.def("parquet_statistics", [](Bytes footer) { return parquet::statistics(text_in(footer)); });
}

}  // namespace feedline
