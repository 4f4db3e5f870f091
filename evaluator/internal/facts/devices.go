package facts

// Device is one device that a node can use.
type Device struct {
	Driver     string         `json:"driver" doc:"The driver that publishes it."`
	Pool       string         `json:"pool" doc:"Its pool."`
	Name       string         `json:"name" doc:"Its name in the pool."`
	Attributes map[string]any `json:"attributes" doc:"Its attributes, named as in the ResourceSlice. Each is a string, an integer or a boolean; a version is a string."`
	Shareable  bool           `json:"shareable" doc:"Whether several claims can each hold a share of it."`
	Claims     int64          `json:"claims" doc:"How many claims hold it or a share of it, or have been promised that. Admin access does not count."`
	Capacity   Amounts        `json:"capacity" doc:"What it offers, in base units, rounded up."`
	Used       Amounts        `json:"used" doc:"What those claims take, with the keys of capacity. A device that is held exclusively is wholly used."`
}

// DeviceClaim is a ResourceClaim that the pod uses.
type DeviceClaim struct {
	Name          string          `json:"name" doc:"The claim's name; while a template's claim has not been made, the pod's name for it."`
	Found         bool            `json:"found" doc:"Whether it exists. True for an extended claim, which the scheduler makes."`
	Extended      bool            `json:"extended" doc:"Whether it stands for the pod's device_resources. It covers those that the chosen node does not list."`
	Foreign       bool            `json:"foreign" doc:"Whether it should have been made for this pod from a template, but has another owner."`
	Terminating   bool            `json:"terminating" doc:"Whether it is being deleted."`
	Allocated     bool            `json:"allocated" doc:"Whether it has its devices."`
	BindingFailed bool            `json:"binding_failed" doc:"Whether a binding failure condition of one of those devices is true."`
	Full          bool            `json:"full" doc:"Whether it is reserved for as many other pods as the API allows."`
	Requests      []DeviceRequest `json:"requests" doc:"What it asks for, alternatives included."`
}

// DeviceRequest is one request of a ResourceClaim.
type DeviceRequest struct {
	Name       string  `json:"name" doc:"The request's name; REQUEST/CHOICE for a choice of firstAvailable."`
	Class      string  `json:"class" doc:"Its DeviceClass."`
	ClassFound bool    `json:"class_found" doc:"Whether that class exists."`
	Count      int64   `json:"count" doc:"How many devices it asks for; 0 if it asks for all."`
	Capacity   Amounts `json:"capacity" doc:"What it asks of each device, in base units, rounded up."`
}

// DeviceFit says what the pod's ResourceClaims could get on one node.
type DeviceFit struct {
	Reachable   bool           `json:"reachable" doc:"Whether the node can use the devices of every allocated claim."`
	Allocatable bool           `json:"allocatable" doc:"Whether all the other claims can get devices here at once."`
	Error       string         `json:"error" doc:"Why the search for devices failed or was cut short; otherwise empty."`
	Choices     []DeviceChoice `json:"choices" doc:"The choice that is met for each request with firstAvailable. Empty unless allocatable."`
}

// DeviceChoice is the choice of a firstAvailable list that a node meets.
type DeviceChoice struct {
	Request string `json:"request" doc:"REQUEST/CHOICE, as in the claim's requests."`
	Rank    int64  `json:"rank" doc:"Its place in the list; 0 is the first."`
}
