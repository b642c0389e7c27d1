/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A short list that owns its elements.
#pragma once

#include "base/memory.h"

namespace c2::driver {

template <typename T>
class List : Immovable {
public:
	// One at a time: the nodes' own destructors would recurse, on the kernel's small stack.
	~List()
	{
		while (first_)
			first_ = std::move(first_->next);
	}

	Result<T *> append(const T &value)
	{
		Owned<Node> *end = &first_;
		while (*end)
			end = &(*end)->next;
		*end = TRY(make<Node>(value));
		return &(*end)->value;
	}

	template <typename Matches>
	T *find(Matches &&matches)
	{
		for (Node *node = first_.get(); node; node = node->next.get())
			if (matches(node->value))
				return &node->value;
		return nullptr;
	}

	template <typename Use>
	void for_each(Use &&use)
	{
		for (Node *node = first_.get(); node; node = node->next.get())
			use(node->value);
	}

	template <typename Matches>
	void erase_if(Matches &&matches)
	{
		for (Owned<Node> *link = &first_; *link;) {
			if (matches((*link)->value))
				*link = std::move((*link)->next);
			else
				link = &(*link)->next;
		}
	}

private:
	struct Node {
		explicit Node(const T &value) : value(value) {}

		T value;
		Owned<Node> next;
	};

	Owned<Node> first_;
};

} // namespace c2::driver
