export default { server: { proxy: { "/api": process.env.TASK_API_URL } } };
