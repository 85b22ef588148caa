module.exports = require("tracefuse/ort");
