// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Usage: random_verbs SEED PROCESSES STEPS
//
// Becomes an ordinary user, and runs that many processes, a few at a time. Each takes up to that
// many random steps, valid and invalid; some are killed on the way. The seed fixes each thread's
// dice, but not how the threads interleave. Prints how often each step was accepted and refused.
#include "worker.h"

#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <iostream>

namespace verbs::random {
namespace {

struct Running {
	pid_t pid = 0;
	uint32_t number = 0;
	std::optional<unsigned> kill_at_step;
	bool killed = false;
};

void become_ordinary_user()
{
	constexpr uid_t nobody = 65534;
	constexpr rlimit locked_memory{8 << 20, 8 << 20};
	check(setrlimit(RLIMIT_MEMLOCK, &locked_memory), "setrlimit");
	check(setgroups(0, nullptr), "setgroups");
	check(setgid(nobody), "setgid");
	check(setuid(nobody), "setuid");
}

Board &make_board()
{
	void *memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	check(memory == MAP_FAILED ? -1 : 0, "mmap");
	return *new (memory) Board();
}

class Supervisor {
public:
	Supervisor(uint32_t seed, uint32_t processes, unsigned steps)
		: seed_(seed), processes_(processes), steps_(steps), dice_(seed, 0, 0)
	{
	}

	// Returns once every process has gone, with their children, and says whether all went well.
	bool run()
	{
		constexpr useconds_t pause_us = 10'000;
		check(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
		for (;;) {
			for (size_t place = 0; place < running_.size(); place++)
				tend(place);
			int status = 0;
			const pid_t ended = waitpid(-1, &status, WNOHANG);
			if (ended < 0)
				return !failed_;
			if (ended > 0)
				note_end(ended, status);
			else
				usleep(pause_us);
		}
	}

	void print_counts() const
	{
		const std::vector<Action> actions = all_actions();
		for (size_t index = 0; index < actions.size(); index++)
			std::cout << actions[index].name << ' ' << board_.counts.at(index).accepted
				  << ' ' << board_.counts.at(index).refused << '\n';
		std::cout << "kill " << kills_ << " 0\n";
	}

private:
	void tend(size_t place)
	{
		Running &worker = running_[place];
		if (!worker.pid && started_ < processes_ && !failed_)
			start(place);
		if (worker.pid && worker.kill_at_step && !worker.killed &&
		    board_.steps[place] >= *worker.kill_at_step) {
			check(kill(worker.pid, SIGKILL), "kill");
			worker.killed = true;
			kills_++;
		}
	}

	// Every third process is killed.
	void start(size_t place)
	{
		const uint32_t number = ++started_;
		const unsigned steps = steps_ / 2 + dice_.below(steps_ / 2 + 1);
		const bool to_be_killed = number % 3 == 0;
		board_.steps[place] = 0;
		const pid_t pid = fork();
		check(pid < 0 ? -1 : 0, "fork");
		if (pid == 0)
			run_worker(board_, seed_, number, place, to_be_killed ? ~0U : steps);
		running_[place] = {pid, number, to_be_killed ? std::optional(steps) : std::nullopt};
	}

	void note_end(pid_t pid, int status)
	{
		const auto worker = std::ranges::find(running_, pid, &Running::pid);
		const bool is_worker = worker != running_.end();
		const bool was_killed = is_worker && worker->killed && WIFSIGNALED(status) &&
					WTERMSIG(status) == SIGKILL;
		if (status != 0 && !was_killed) {
			failed_ = true;
			std::cerr << (is_worker ? "process " + std::to_string(worker->number)
						: "a child")
				  << " of seed " << seed_ << ": "
				  << (WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "failed")
				  << '\n';
		}
		if (is_worker)
			*worker = {};
	}

	uint32_t seed_;
	uint32_t processes_;
	unsigned steps_;
	Dice dice_;
	Board &board_ = make_board();
	std::array<Running, 3> running_;
	uint32_t started_ = 0;
	unsigned kills_ = 0;
	bool failed_ = false;
};

} // namespace
} // namespace verbs::random

int main(int argc, char **argv)
try {
	if (argc != 4) {
		std::cerr << "Usage: random_verbs SEED PROCESSES STEPS\n";
		return 2;
	}
	verbs::random::become_ordinary_user();
	verbs::random::Supervisor supervisor(std::stoul(argv[1]), std::stoul(argv[2]),
					     std::stoul(argv[3]));
	const bool passed = supervisor.run();
	supervisor.print_counts();
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception &error) {
	std::cerr << "random_verbs: " << error.what() << '\n';
	return EXIT_FAILURE;
}
