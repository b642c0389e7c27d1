// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A few verbs objects of one kind, which the threads of a process share.
//
// Any arguments may reach the kernel, but a freed object would crash only the program itself. So a
// thread holds a place while it uses the object there, and holds it alone to fill or empty it.
#pragma once

#include "dice.h"

#include <array>
#include <atomic>
#include <utility>

namespace verbs::random {

template <typename T>
struct Place {
	static constexpr int exclusive = -1;

	std::atomic<int> holders = 0;
	T *object = nullptr;
};

// Holds a place, or nothing.
template <typename T>
class Hold {
public:
	Hold() = default;
	// Holds nothing if another hold is in the way.
	Hold(Place<T> &place, bool alone)
	{
		int holders = alone ? 0 : place.holders.load();
		const int wanted = alone ? Place<T>::exclusive : holders + 1;
		if (holders != Place<T>::exclusive &&
		    place.holders.compare_exchange_strong(holders, wanted))
			place_ = &place;
	}
	Hold(Hold &&other) noexcept : place_(std::exchange(other.place_, nullptr)) {}
	~Hold()
	{
		if (place_ && place_->holders == Place<T>::exclusive)
			place_->holders = 0;
		else if (place_)
			place_->holders--;
	}

	explicit operator bool() const { return place_ != nullptr; }
	T *get() const { return place_ ? place_->object : nullptr; }
	T *operator->() const { return get(); }
	void set(T *object) const { place_->object = object; }

private:
	Place<T> *place_ = nullptr;
};

template <typename T, size_t size>
class Pool {
public:
	Hold<T> shared(Dice &dice) { return find(dice, false, true); }
	Hold<T> alone(Dice &dice) { return find(dice, true, true); }
	Hold<T> vacancy(Dice &dice) { return find(dice, true, false); }

	// Only when no other thread is left.
	template <typename Release>
	void release_all(Release release)
	{
		for (Place<T> &place : places_)
			if (place.object)
				release(std::exchange(place.object, nullptr));
	}

private:
	// Favours the first places, so that objects often belong together.
	Hold<T> find(Dice &dice, bool alone, bool filled)
	{
		const size_t start = dice.below(dice.one_in(2) ? size : 1 + size / 4);
		for (size_t step = 0; step < size; step++) {
			Hold<T> hold(places_[(start + step) % size], alone);
			if (hold && (hold.get() != nullptr) == filled)
				return hold;
		}
		return {};
	}

	std::array<Place<T>, size> places_;
};

} // namespace verbs::random
