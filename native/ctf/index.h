// One pass over a file that finds its sequences and their sizes, and parses no number but the ids.
#pragma once

#include "ctf/syntax.h"

namespace feedline::ctf {

class Index {
 public:
  explicit Index(std::vector<Stream> streams) : streams_(std::move(streams)) {}

  // `text` is whole lines, which start at `offset` in the file.
  void feed(std::string_view text, int64_t offset);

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
