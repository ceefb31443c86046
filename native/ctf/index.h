// One pass over a file that finds its sequences and their sizes, and parses no number but the ids.
#pragma once

#include "ctf/syntax.h"

namespace feedline::ctf {

class Index {
 public:
  // For a later part of a file, `has_ids` is that of the first, and `first_id` is the id of its first sequence.
  explicit Index(std::vector<Stream> streams, std::optional<bool> has_ids = {}, int64_t first_id = 0)
      : streams_(std::move(streams)), has_ids_(has_ids) {
    if (has_ids) announced_ = first_id;
  }

  // `text` is whole lines, which start at `offset` in the file.
  void feed(std::string_view text, int64_t offset);

  std::optional<bool> has_ids() const { return has_ids_; }  // the first line with data decides
  int64_t line_count() const { return line_; }

  std::vector<int64_t> offsets, lines, keys;  // per sequence
  std::vector<int64_t> samples, pairs;        // per sequence and stream

 private:
  const std::vector<Stream> streams_;
  int64_t line_ = 0, data_lines_ = 0;
  std::optional<int64_t> announced_, current_;
  std::optional<bool> has_ids_;
};

// Adds the fields in `text` to `streams`. A dense one has the size of its first sample, and a sparse one reaches to its
// largest index. Stops adding at `most` streams.
void infer_streams(std::string_view text, std::vector<Stream>& streams, size_t most);

}  // namespace feedline::ctf
