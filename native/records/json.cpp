#include "records/json.h"

#include "records/json_reader.h"

namespace feedline::json {
namespace {

bool read_value(Reader& reader, Column& column, int64_t& length) {
  Buffer& out = column.values;
  switch (column.kind) {
    case kText: {
      const size_t before = out.size();
      if (reader.take("null")) return length = kMissing, true;
      return reader.text(out) && (length = out.size() - before, true);
    }
    case kInteger:
      return reader.integer(out);
    case kFloat:
      return reader.real(out);
    case kBoolean:
      return reader.take("true") ? append(out, true) : reader.take("false") && append(out, false);
    default:
      return reader.items("[", "]", [&] {
        ++length;
        return column.kind == kIntegers ? reader.integer(out) : reader.real(out);
      });
  }
}

}  // namespace

bool add_object(std::string_view line, std::vector<Column>& columns, bool other_keys_allowed) {
  const size_t row = columns.front().lengths.size();
  Reader reader(line);
  Buffer name;
  size_t next = 0;  // keys mostly come in one order
  const auto read_member = [&] {
    if (!reader.key(name)) return false;
    const std::string_view wanted(reinterpret_cast<const char*>(name.data()), name.size());
    for (size_t tried = 0; tried < columns.size(); ++tried) {
      Column& column = columns[next++ % columns.size()];
      if (column.name != wanted) continue;
      return column.lengths.size() == row && read_value(reader, column, column.lengths.emplace_back());
    }
    return other_keys_allowed && reader.skip_value(name);
  };
  if (!reader.items("{", "}", read_member) || !reader.is_over()) return false;
  for (Column& column : columns) {
    if (column.lengths.size() > row) continue;
    if (Reader null("null"); !read_value(null, column, column.lengths.emplace_back())) return false;
  }
  return true;
}

}  // namespace feedline::json
