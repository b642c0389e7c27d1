// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "fake_notes.h"

#include <cstring>

#include "findings/note_registers.h"

namespace {

// The provider writes one note at a time, under its own lock.
std::vector<c2::u8> unfinished_note;
std::vector<std::vector<c2::u8>> finished_notes;

} // namespace

void c2::provider::write_note_data(u8 *, Bytes<8> bytes)
{
	unfinished_note.insert(unfinished_note.end(), bytes.begin(), bytes.end());
}

void c2::provider::write_note_end(u8 *, u32 length)
{
	EXPECT_EQ(unfinished_note.size(), round_up(length, 8));
	EXPECT_LE(length, Note::max_size);
	unfinished_note.resize(length);
	finished_notes.push_back(std::exchange(unfinished_note, {}));
}

namespace c2::test {

std::vector<std::vector<u8>> take_notes()
{
	return std::exchange(finished_notes, {});
}

std::string take_findings()
{
	std::string lines;
	for (const std::vector<u8> &bytes : take_notes()) {
		Note note;
		std::memcpy(&note, bytes.data(), sizeof note);
		if (note.type == NoteType::fallback)
			lines += (lines.empty() ? "fallback: " : "\nfallback: ") +
				 std::string(bytes.begin() + sizeof note, bytes.end());
		if (note.type != NoteType::finding)
			continue;
		lines += lines.empty() ? "" : "\n";
		lines += note.severity == Severity::error ? "error " : "hazard ";
		lines += finding_names.at(std::size_t(note.kind));
		if (note.qp)
			lines += ", QP " + std::to_string(note.qp);
		if (note.has_wr_id)
			lines += ", wr_id " + std::to_string(note.value);
		lines += ": " + std::string(bytes.begin() + sizeof note, bytes.end());
	}
	return lines;
}

} // namespace c2::test
