#include "coco/annotations.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string>

#include "coco/masks.h"
#include "records/json_reader.h"

namespace feedline::coco {
namespace {

// A function that reads a value gives false if the value has another form.
class Parser {
 public:
  Parser(std::string_view text, bool with_masks, bool with_keypoints)
      : text_(text), reader_(text), with_masks_(with_masks), with_keypoints_(with_keypoints) {}

  File parse() && {
    const bool whole = members([&](std::string_view name) {
      if (name == "annotations") return annotations();
      if (name != "images" && name != "categories") return skip();
      Span& span = name == "images" ? file_.images : file_.categories;
      span.start = place();
      const bool good = skip();
      span.end = place();
      return good;
    });
    if (!whole || !reader_.is_over()) file_.error_at = place();
    return std::move(file_);
  }

 private:
  size_t place() { return reader_.place() - text_.data(); }

  // The name is valid until the value is read.
  template <typename Read>
  bool members(Read read) {
    return reader_.items("{", "}", [&] {
      return reader_.key(name_) && read(std::string_view(reinterpret_cast<const char*>(name_.data()), name_.size()));
    });
  }

  template <typename Read>
  bool list(Read read) {
    return reader_.items("[", "]", read);
  }

  // Python writes NaN and Infinity, which JSON lacks.
  bool skip(int depth = 0) {
    if (depth > json::kDeepest) return false;
    const char next = reader_.next();
    if (next == '[') return list([&] { return skip(depth + 1); });
    if (next == '{') return members([&](std::string_view) { return skip(depth + 1); });
    if (next >= '0' && next <= '9') return !reader_.number().empty();
    return reader_.take("NaN") || reader_.take("Infinity") || reader_.take("-Infinity") || reader_.skip_value(scratch_);
  }

  // Passes over a value that `read` cannot take, so that the annotations after it are still read.
  template <typename Read, typename Otherwise>
  bool attempt(Read read, Otherwise otherwise) {
    const json::Reader before = reader_;
    if (read()) return true;
    otherwise();
    reader_ = before;
    return skip();
  }

  bool real(double& value) {
    const std::string_view digits = reader_.number();
#ifdef __cpp_lib_to_chars
    return std::from_chars(digits.data(), digits.data() + digits.size(), value).ec == std::errc();
#else
    value = std::strtod(std::string(digits).c_str(), nullptr);
    return !digits.empty() && std::isfinite(value);
#endif
  }

  bool integer(int64_t& value) {
    const std::string_view digits = reader_.number();
    const char* const end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, value);
    if (error != std::errc()) return false;
    return stop == end || (*stop == '.' && std::all_of(stop + 1, end, [](char digit) { return digit == '0'; }));
  }

  bool integer_field(int64_t& value) {
    return attempt([&] { return integer(value); }, [&] { value = kNoInteger; });
  }

  bool annotations() {
    file_.records.clear();
    return reader_.take("null") || list([&] { return annotation(file_.records.emplace_back()); });
  }

  bool annotation(Record& record) {
    const auto no_box = [&] { std::fill_n(record.box, 4, NAN); };
    no_box();
    record.text_start = place();
    const bool good = members([&](std::string_view name) {
      if (name == "image_id") return integer_field(record.image_id);
      if (name == "category_id") return integer_field(record.category_id);
      if (name == "iscrowd") return crowd(record.iscrowd);
      if (name == "bbox") return attempt([&] { return box(record.box); }, no_box);
      if (name == "segmentation" && with_masks_) {
        return attempt([&] { return segmentation(record); }, [&] { record.mask_size = -1; });
      }
      if (name == "keypoints" && with_keypoints_) {
        return attempt([&] { return keypoints(record); }, [&] { record.keypoint_size = -1; });
      }
      return skip();
    });
    record.text_end = place();
    return good;
  }

  bool crowd(int64_t& value) {
    value = reader_.take("true");
    return value || reader_.take("false") || reader_.take("null") || integer_field(value);
  }

  bool box(double* values) {
    int count = 0;
    return list([&] { return count < 4 && real(values[count++]); }) && count == 4;
  }

  bool keypoints(Record& record) {
    record.keypoint_start = file_.keypoints.size();
    const bool good = reader_.take("null") || list([&] {
                        double value;
                        if (!real(value) || std::abs(value) > kFarthest) return false;
                        file_.keypoints.push_back(value);
                        return true;
                      });
    record.keypoint_size = file_.keypoints.size() - record.keypoint_start;
    return good;
  }

  bool segmentation(Record& record) {
    record.mask_start = file_.masks.size();
    record.run_height = record.run_width = record.run_total = -1;
    const bool good =
        reader_.next() == '{' ? run_lengths(record) : reader_.take("null") || list([&] { return polygon(); });
    record.mask_size = file_.masks.size() - record.mask_start;
    return good;
  }

  bool polygon() {
    const size_t head = file_.masks.size();
    file_.masks.push_back(0);
    const bool good = list([&] {
      double value;
      if (!real(value) || std::abs(value) > kFarthest) return false;
      file_.masks.push_back(on_fine_grid(value));
      return true;
    });
    const size_t count = file_.masks.size() - head - 1;
    file_.masks[head] = static_cast<int32_t>(count);
    if (!count) file_.masks.pop_back();
    return good && count % 2 == 0 && count <= INT32_MAX;
  }

  bool run_lengths(Record& record) {
    const size_t head = file_.masks.size();
    file_.masks.push_back(0);
    int sides = 0;
    const bool good = members([&](std::string_view name) {
      if (name == "size") return list([&] { return integer(sides++ ? record.run_width : record.run_height); });
      if (name != "counts") return skip();
      file_.masks.resize(head + 1);
      record.run_total = 0;
      if (reader_.next() == '"') return scratch_.clear(), reader_.text(scratch_) && packed_runs(record);
      return list([&] {
        int64_t run;
        return integer(run) && add_run(record, run);
      });
    });
    const size_t count = file_.masks.size() - head - 1;
    file_.masks[head] = -static_cast<int32_t>(count & INT32_MAX);
    return good && sides == 2 && record.run_total >= 0 && count <= INT32_MAX;
  }

  bool add_run(Record& record, int64_t run) {
    if (run < 0 || run > INT32_MAX) return false;
    file_.masks.push_back(static_cast<int32_t>(run));
    record.run_total += run;
    return true;
  }

  // A character from '0' on holds 5 bits of a signed number, lowest first, and a sixth if more follow. From the fourth
  // run on, the number is the change since the last run of the same colour.
  bool packed_runs(Record& record) {
    int64_t bits = 0, width = 0, runs = 0;
    for (const uint8_t character : scratch_) {
      const int digit = character - '0';
      if (digit < 0 || digit >= 64 || width > 30) return false;
      bits |= int64_t{digit % 32} << width;
      width += 5;
      if (digit >= 32) continue;
      const int64_t number = digit >= 16 ? bits - (int64_t{1} << width) : bits;
      if (!add_run(record, number + (++runs > 3 ? file_.masks.end()[-2] : 0))) return false;
      bits = width = 0;
    }
    return !width;
  }

  const std::string_view text_;
  json::Reader reader_;
  const bool with_masks_, with_keypoints_;
  json::Buffer name_, scratch_;
  File file_;
};

}  // namespace

File parse(std::string_view text, bool with_masks, bool with_keypoints) {
  return Parser(text, with_masks, with_keypoints).parse();
}

}  // namespace feedline::coco
