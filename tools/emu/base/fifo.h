/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace c2::emu {

// A queue that, unlike std::deque, costs nothing while unused and allocates only to grow.
template <typename T>
class Fifo {
public:
	bool empty() const { return size_ == 0; }
	std::size_t size() const { return size_; }
	T &operator[](std::size_t index) { return slots_[(head_ + index) & (slots_.size() - 1)]; }
	T &front() { return slots_[head_]; }
	const T &front() const { return slots_[head_]; }

	T &push(T value) { return extend() = std::move(value); }

	// Appends an element without initialising it: it has whatever its slot held last.
	T &extend()
	{
		if (size_ == slots_.size())
			grow();
		return (*this)[size_++];
	}

	void pop()
	{
		head_ = (head_ + 1) & (slots_.size() - 1);
		--size_;
	}

	void clear() { head_ = size_ = 0; }

private:
	void grow()
	{
		std::vector<T> slots(slots_.empty() ? 2 : 2 * slots_.size());
		for (std::size_t index = 0; index < size_; ++index)
			slots[index] = std::move((*this)[index]);
		slots_ = std::move(slots);
		head_ = 0;
	}

	std::vector<T> slots_;
	std::size_t head_ = 0;
	std::size_t size_ = 0;
};

} // namespace c2::emu
