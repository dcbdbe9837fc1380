/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The memory of a V-Channel, and the grants and the directory through which the backend maps it. */
#ifndef VMCG_GRANTS_H
#define VMCG_GRANTS_H

#include <xen/grant_table.h>

struct vmcg_grants {
	void *memory; /* the channel's pages and then the directory's, zeroed */
	struct page **pages;
	grant_ref_t *refs;
	unsigned int channel_pages;
	unsigned int allocated;
	unsigned int granted;
};

/* `grants` starts zeroed. After a failure too, the caller ends and frees it. */
int vmcg_grants_init(struct vmcg_grants *grants, domid_t backend, size_t bytes);
grant_ref_t vmcg_grants_directory(const struct vmcg_grants *grants);

/*
 * Ends the grants. A page that the backend still maps stays allocated until it is unmapped.
 * `may_yet_map` says that the backend could still use the references, which are then never reused.
 */
void vmcg_grants_end(struct vmcg_grants *grants, bool may_yet_map);
void vmcg_grants_free(struct vmcg_grants *grants);

#endif
